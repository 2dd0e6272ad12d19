"""/login from end to end, on a stand-in for the agents' login commands."""

import asyncio
import contextlib
import gzip
import json
import sys

import psutil

from gateway.testing import Fail, Say, claude_binary, eventually
from tests.agents import use_codex
from tests.cli.helpers import in_process, script
from tests.login import stand_in
from tests.login.stand_in import CODE, DEVICE_CODE, STATE
from tests.support.plugins import install_plugin

STAND_IN = [sys.executable, "-I", "-S", stand_in.__file__]
WRONG, HALF = f"Zr5KpW8nVx2TqM7cLd4YhB9g#{STATE}", "Hn3Vb8QwE5rTz1XcK6mJ"


def use_stand_in(gateway):
    """The real Claude Code, which has a key only if it was started after a sign-in."""
    wrapper = f"""
        [ "$*" = "auth login" ] && exec {" ".join(STAND_IN)}
        [ -e ~/signed-in ] && export ANTHROPIC_API_KEY={gateway.env.pop("ANTHROPIC_API_KEY")}
        exec {claude_binary()} "$@"
    """
    gateway.agent["command"] = [str(script(gateway.root / "claude", wrapper))]
    gateway.agent["env"] = {"ACCOUNT": "the agent's own"}


def login_processes(gateway):
    found = []
    for process in gateway.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] * bool({stand_in.__file__, "654"} & set(process.cmdline()))
    return found


def assert_nowhere(gateway, *codes):
    """Not in the state, the logs, the agent's home, nor in anything that the model was sent."""
    places = {path: path.read_bytes() for path in gateway.root.rglob("*") if path.is_file()}
    places |= {path: gzip.decompress(data) for path, data in places.items() if path.suffix == ".gz"}
    assert any(path.name == "gateway.db-wal" for path in places)
    places["the model"] = json.dumps([call.body for call in gateway.model.calls]).encode()
    for code in codes:
        assert not [place for place, data in places.items() if code[:12].encode() in data]


async def expired(gateway):
    return list((await gateway.call("status"))["expired_logins"])


async def test_an_admin_signs_in_and_the_code_is_kept_nowhere(gateway, model, platform):
    use_stand_in(gateway)
    chat, other, group = platform.dm(), platform.dm(1), platform.group()
    model.script("cue-again", Say("it works again"))
    model.script("cue-quote", Say("seen the quotation"))
    await gateway.start()
    chat.say("hello")
    await chat.sees("renew it with /login")
    await gateway.session(state="idle")
    assert "main: its login is missing" in (await in_process(gateway, "status")).stdout
    chat.say("/status")
    await chat.sees("main is signed out: /login main")
    other.say("/login")
    await other.sees("Only an admin")
    group.say("/login")
    await group.sees("in a private chat")

    chat.say("/login")
    card = await chat.offered("Cancel", about="sign-in.example")
    assert stand_in.LINK in repr(platform.details(chat, card.id))
    chat.say(HALF)
    await chat.sees("Copy all of it")
    assert_nowhere(gateway, HALF)  # The spool is still there.
    pasted = platform.api.user_says(int(chat.id), f"here: {CODE}", reply_to=int(card.id))
    await chat.sees("is signed in")
    assert (gateway.home / "signed-in").read_text() == "the agent's own"
    assert not login_processes(gateway) and not await expired(gateway)
    if platform.name == "telegram":
        await chat.sees("Your message was deleted", silent=True)
        assert pasted not in platform.api.messages(int(chat.id), from_bot=False)
    else:  # Discord lets no bot delete in a private chat, so it can yet be quoted and edited.
        await chat.sees("Delete your message yourself", silent=True)
        platform.api.user_says(int(chat.id), "cue-quote", reply_to=pasted.id)
        await chat.sees("seen the quotation")
        platform.api.user_edits(pasted, CODE[:30])
        await chat.sees("That sign-in is over")

    chat.say("cue-again")
    await chat.sees("it works again")
    group.say(CODE.partition("#")[0])
    await group.sees("no agent got it")
    assert not (await chat.sees("This sign-in of")).buttons
    assert_nowhere(gateway, CODE, HALF)


async def test_a_sign_in_that_comes_to_nothing_leaves_nothing(gateway, model, chat):
    use_stand_in(gateway)
    (gateway.home / "signed-in").touch()
    hurry = """
        from gateway.api import Command, Extension, hookimpl
        from gateway.builtin.login import command

        class Hurry(Extension):
            async def hurry(call):
                command.TIMEOUT = 0.1

            commands = [Command("hurry", "", hurry)]

        @hookimpl
        def register_extension():
            return Hurry()
    """
    install_plugin(gateway, "hurry", hurry)
    model.script("cue-slow", Say("slow answer", gate=(gate := asyncio.Event())))
    model.script("9fceb02", Say("a fine commit"))
    await gateway.start()

    async def begin():
        chat.say("/login main")
        card = await chat.offered("Cancel")
        assert login_processes(gateway)
        return card

    async def ends_with(text):
        await chat.sees(text)
        await chat.until(lambda: not any("Cancel" in m.buttons for m in chat.messages), "no card")
        await eventually(lambda: not login_processes(gateway), "the login command to end")

    # Work goes on during a sign-in, and outlasts one that succeeds.
    await begin()
    chat.say("please do cue-slow")
    await model.wait_for("cue-slow")
    chat.say(f"/login {CODE}")
    await ends_with("is signed in")
    working = await gateway.session(state="working", restart_pending=True)
    gate.set()
    await chat.sees("slow answer")
    await gateway.session(id=working["id"], state="stopped")

    await begin()
    chat.say(WRONG)
    await ends_with("status code 400")
    await chat.press(await begin(), "Cancel")
    await ends_with("was cancelled")
    await begin()
    await gateway.kill()
    chat.say(f"sorry for the wait, this is what the page gave me just now: {HALF}")
    await gateway.start()
    await ends_with("The gateway restarted")
    await chat.sees("Send the rest again")
    chat.say("/hurry")
    chat.say("/login")
    await ends_with("ran out")
    chat.say(WRONG)
    await chat.sees("That sign-in is over")

    chat.say("9fceb02")
    await chat.offered("It was no code", about="If it was, delete it. That sign-in is over")
    (group := gateway.chat(group="g")).say(f"try {HALF}")
    await group.press(await group.offered("It was no code"), "It was no code", expect="Send again")
    chat.say("9fceb02")
    await chat.sees("a fine commit")
    assert (await gateway.cli("backup", str(gateway.root / "backup.tar.gz"))).code == 0
    assert_nowhere(gateway, CODE, WRONG, HALF)


async def test_codex_shows_its_device_code_and_an_acp_agent_needs_a_command(gateway, model, chat):
    use_codex(gateway)
    wrapper = f"""
        [ "$*" = "login --device-auth" ] && exec {" ".join(STAND_IN)} "$@"
        exec {gateway.agent["command"][0]} "$@"
    """
    gateway.agent["command"] = [str(script(gateway.root / "codex", wrapper))]
    acp = {"backend": "acp", "workspace": str(gateway.workspace), "command": ["no-such-agent"]}
    gateway.config["agents"] |= {
        "bare": acp,
        "menu": acp | {"login_command": ["sh", "-c", "echo Choose a provider; exit 2"]},
    }
    gateway.config["channels"]["test"]["agent"] = "main"
    model.script("cue-refused", Fail(401))
    model.script("cue-fine", Say("all is well"))
    await gateway.start()
    chat.say("cue-refused")
    await chat.sees("renew it with /login")
    await gateway.kill()
    await gateway.start()
    assert await expired(gateway) == ["main"]
    chat.say("cue-fine")
    await chat.sees("all is well")
    assert not await expired(gateway)

    for name, why in [("bare", "login_command"), ("menu", "Choose a provider"), ("x", "no such")]:
        chat.say(f"/login {name}")
        await chat.sees(why)
    chat.say("/login")
    await chat.offered("Cancel", about=DEVICE_CODE)
    chat.say(DEVICE_CODE)
    await chat.sees("Follow the steps")
    (gateway.home / "approved").touch()
    await chat.sees("is signed in")
    assert not login_processes(gateway)
