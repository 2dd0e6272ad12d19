"""The hooks in which several plugins have a say."""

import asyncio
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType

import pytest

from gateway.api import Attachment, Extension, UserError, hookimpl
from gateway.plugins.hooks import Hooks
from gateway.plugins.loader import Plugin
from gateway.testing import Say, Tool

VOICE = Attachment("ref", "note.ogg", "voice"), Path("note.ogg")


def hooks_with(**parts):
    """Each plugin is an extension, or a function that stands alone in a module."""
    plugins, enabled = {}, []
    for name, part in parts.items():
        extension = part if isinstance(part, Extension) else None
        module = ModuleType(name)
        if not extension:
            setattr(module, part.__name__, part)
        plugins[name] = Plugin(EntryPoint(name, name, "gateway"), module)
        enabled.append((plugins[name], extension))
    hooks = Hooks()
    hooks.use(enabled)
    return hooks, plugins


class Overrides(Extension):
    """As a plugin of the first release does it: no marker, and any names for the arguments."""

    def __init__(self, result):
        self.result = result

    async def instructions(self, name):
        return await self.transcribe(None, None)

    async def transcribe(self, what, where):
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


async def test_plugins_are_called_by_name_unless_one_asks_to_be_first():
    @hookimpl(tryfirst=True)
    def instructions(agent):
        return f"first, for {agent}"

    hooks, _ = hooks_with(b=Overrides("b"), z=instructions, a=Overrides("a"), c=Extension())
    assert await hooks.instructions("main") == ["first, for main", "a", "b"]


async def test_an_async_plugin_with_no_result_does_not_win_and_a_wrapper_gets_the_words():
    class Corrects(Extension):
        @hookimpl(wrapper=True)
        def transcribe(self):
            return (yield).replace("get", "git")

    hooks, plugins = hooks_with(
        a=Overrides(None), b=Overrides("get push"), c=Overrides(OSError()), d=Corrects()
    )
    assert await hooks.transcribe(*VOICE) == "git push"
    assert not any(plugin.error for plugin in plugins.values())


async def test_an_error_is_blamed_on_its_own_plugin_until_that_works_again():
    @hookimpl(wrapper=True)
    def transcribe():
        return (yield)

    faulty = Overrides(OSError("no model"))
    hooks, plugins = hooks_with(faulty=faulty, wrapper=transcribe)
    with pytest.raises(OSError, match="no model"):
        await hooks.transcribe(*VOICE)
    assert (plugins["faulty"].error, plugins["wrapper"].error) == ("OSError: no model", None)

    faulty.result = "words"
    assert await hooks.transcribe(*VOICE) == "words"
    assert plugins["faulty"].error is None

    faulty.result = UserError("too long")
    with pytest.raises(UserError):
        await hooks.transcribe(*VOICE)
    assert plugins["faulty"].error is None


@pytest.mark.parametrize("when", ["before", "after"])
async def test_instructions_survive_a_plugin_and_a_wrapper_that_fail(when):
    @hookimpl(wrapper=True)
    def instructions():
        if when == "after":
            yield
        raise ValueError("a slip")

    hooks, plugins = hooks_with(a=Overrides(OSError()), b=Overrides("b"), c=instructions)
    assert await hooks.instructions("main") == ["b"]
    assert [bool(plugin.error) for plugin in plugins.values()] == [True, False, True]


async def test_a_cancelled_call_lets_a_wrapper_clean_up():
    begun, cleaned = asyncio.Event(), []

    class Slow(Extension):
        async def transcribe(self, attachment, file):
            begun.set()
            await asyncio.Event().wait()

    @hookimpl(wrapper=True)
    def transcribe():
        try:
            return (yield)
        finally:
            cleaned.append(True)

    hooks, plugins = hooks_with(slow=Slow(), wrapper=transcribe)
    call = asyncio.create_task(hooks.transcribe(*VOICE))
    await begun.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert cleaned and not any(plugin.error for plugin in plugins.values())


async def test_plugins_shape_a_real_agents_start(gateway, model, chat, install):
    install(
        "first",
        """
        @hookimpl
        async def before_spawn(session, spawn):
            spawn.env["MARK"] = f"first-{session.agent}"
        """,
    )
    install(
        "outer",
        """
        @hookimpl(wrapper=True)
        def before_spawn(spawn):
            result = yield
            spawn.argv[:0] = ["env", f"MARK={spawn.env['MARK']}-wrapped"]
            return result

        @hookimpl(wrapper=True)
        def instructions():
            return [text.replace("a chat app", "a pigeon") for text in (yield)]
        """,
    )
    gateway.agent["permissions"], gateway.agent["allowed_tools"] = "ask", ["Bash"]
    model.script("cue-mark", Tool("Bash", {"command": "printenv MARK > mark"}), Say("marked"))
    await gateway.start()
    chat.say("cue-mark")
    await chat.sees("marked")
    assert (gateway.workspace / "mark").read_text() == "first-main-wrapped\n"
    assert "through a pigeon" in str(model.calls[-1].body["system"])


async def test_no_agent_starts_if_before_spawn_fails(gateway, model, chat, install):
    install(
        "walls",
        """
        @hookimpl
        def before_spawn():
            raise RuntimeError("the walls are down")
        """,
    )
    await gateway.start()
    chat.say("hello")
    await chat.sees("could not start: the walls are down")
    assert "walls" in (await gateway.call("status"))["plugin_errors"] and not model.calls

    gateway.config["plugins"]["walls"] = {"enabled": False}
    gateway.save()
    await gateway.call("reload")
    chat.say("hello")
    await chat.sees("unscripted")
    assert (await gateway.call("status"))["plugin_errors"] == {}
