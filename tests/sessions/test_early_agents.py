"""Real agents that are started while a person types."""

import json
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest

from gateway.testing import eventually
from tests.agents import use_codex, use_opencode
from tests.support.discord_api import DiscordAPI
from tests.support.platforms import Discord
from tests.support.plugins import install_plugin
from tests.support.scripts import exchange, told, transcript

THREAD, OTHER_THREAD = 1_100_000_000_000_000_777, 1_100_000_000_000_000_778
SLOW_FOR_THE_FIRST = """
    import asyncio
    from gateway.api import hookimpl

    @hookimpl
    async def before_spawn(session, launch):
        folder = launch.agent.workspace
        (folder / f"spawning-for-{session.requester.id}").touch()
        while session.requester.id == "1" and not (folder / "go").exists():
            await asyncio.sleep(0.02)
"""
SETS_THE_AUTHOR = """
    from gateway.api import hookimpl

    @hookimpl
    def before_spawn(session, spawn):
        spawn.env["GIT_AUTHOR_NAME"] = session.requester.name
"""


def processes(gateway):
    """The sessions' processes, as they are stored."""
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db:
        states = [json.loads(state) for (state,) in db.execute("SELECT state FROM session_states")]
    return [state["process"] for state in states if "process" in state]


async def started_early(gateway):
    def pids():
        return [p["pid"] for p in processes(gateway) if "early" in p and "ending" not in p]

    (pid,) = await eventually(pids, "an early start")
    return pid


async def once_reported(gateway, condition):
    """Wait until what is withheld of the one early process meets `condition`, and return it."""
    session = await gateway.session(pid=await started_early(gateway))

    async def withheld():
        await gateway.call("sessions.stop", session=session["id"])  # Any step stores the state.
        early = processes(gateway)[0]["early"]
        return condition(early) and early

    return await eventually(withheld, "the agent's report")


async def ended(gateway, pid):
    await eventually(lambda: all(p["pid"] != pid for p in processes(gateway)), f"the end of {pid}")
    assert not psutil.pid_exists(pid)


async def logged(gateway, text):
    await eventually(lambda: text in gateway.log, repr(text))


def warnings(chat):
    return [message.text for message in chat.shown("⚠️")]


async def test_the_first_message_finds_its_agent_running(gateway, model, chat):
    await gateway.start()
    await told(chat, "/model haiku", "Model")
    await told(chat, "/new", "New session")
    first = await started_early(gateway)
    await told(chat, "/new", "New session")
    await ended(gateway, first)
    second = await started_early(gateway)
    assert len(chat.messages) == 3 and not model.calls
    assert "haiku" in (await exchange(model, chat, "marmalade")).body["model"]
    used = await gateway.session(pid=second, current=True)

    await told(chat, "/project default", "New session")
    third = await started_early(gateway)
    await gateway.call("sessions.lend", session=used["id"])
    await told(chat, f"/resume {used['id']}", "Now in")
    await ended(gateway, third)
    resumed = await started_early(gateway)
    assert "marmalade" in transcript(await exchange(model, chat))
    await gateway.session(pid=resumed, current=True)
    assert not warnings(chat)


async def test_none_outlasts_the_config_that_it_was_started_under(gateway, chat):
    await gateway.start()
    await told(chat, "/new", "New session")
    pid = await started_early(gateway)
    gateway.config["sessions"]["max_live"] = 3
    gateway.save()
    await gateway.call("reload")
    await ended(gateway, pid)

    await told(chat, "/new", "New session")
    pid = await started_early(gateway)
    await gateway.kill()
    await gateway.start()
    await ended(gateway, pid)
    assert len(chat.messages) == 2


@pytest.mark.parametrize("use", [use_codex, use_opencode])
async def test_an_unused_agents_conversation_is_never_resumed(gateway, model, chat, use):
    use(gateway)
    await gateway.start()
    await told(chat, "/new", "New session")
    await once_reported(gateway, lambda early: "bound" in early)
    await gateway.stop()
    await gateway.start()
    assert len(chat.messages) == 1 and not model.calls
    await exchange(model, chat)
    assert not warnings(chat)


async def test_it_takes_only_a_free_slot_and_is_the_first_to_lose_it(gateway, model, chat):
    second, third = gateway.chat("2"), gateway.chat("3")
    gateway.config["sessions"]["max_live"] = 2
    await gateway.start()
    await exchange(model, chat)
    useful = (await gateway.session(state="idle"))["pid"]
    await told(second, "/new", "New session")
    unused = await started_early(gateway)
    await told(third, "/new", "New session")
    await exchange(model, third)
    assert gateway.log.count(" early, as pid") == 1
    assert psutil.pid_exists(useful) and not psutil.pid_exists(unused)
    assert len(second.messages) == 1 and not third.shown("busy")


async def test_a_message_does_not_wait_for_anothers_slow_early_start(gateway, model, chat):
    second = gateway.chat("2")
    gateway.config["sessions"]["max_live"] = 1
    install_plugin(gateway, "slow", SLOW_FOR_THE_FIRST)
    await gateway.start()
    await told(chat, "/new", "New session")
    await eventually((gateway.workspace / "spawning-for-1").exists, "the hook")
    await exchange(model, second)
    (gateway.workspace / "go").touch()
    await logged(gateway, "no early start")
    assert len(processes(gateway)) == 1 and len(chat.messages) == 1
    await exchange(model, chat)


@pytest.mark.parametrize("command", ["/no/such/agent", "/bin/false"])
async def test_only_a_message_is_told_that_the_agent_cannot_start(gateway, chat, command):
    gateway.agent["command"] = [command]
    await gateway.start()
    await told(chat, "/new", "New session")
    await logged(gateway, "its agent ended" if command == "/bin/false" else "no early start")
    await told(chat, "hello", "could not start")
    assert len(warnings(chat)) == 1


async def test_a_terminal_program_waits_for_a_message(gateway, chat):
    gateway.agent |= {"backend": "pty", "command": [sys.executable, "-q"], "settle": 0.2}
    await gateway.start()
    await told(chat, "/new", "New session")
    await logged(gateway, "no early start")
    assert not processes(gateway)
    await told(chat, "6 * 7", "42")


async def test_typing_starts_the_agent_only_where_the_message_would_reach_it(gateway, model):
    install_plugin(gateway, "author", SETS_THE_AUTHOR)
    async with DiscordAPI() as api:
        discord = Discord(api).install(gateway)
        dm, channel = discord.dm(), discord.group()
        thread, other_thread = discord.group(thread=THREAD), discord.group(thread=OTHER_THREAD)
        await gateway.start()
        for chat in (dm, channel, other_thread):
            await told(chat, "/help", "/new")
        await told(thread, "/mode plan", "Permissions")

        api.user_types(api.group())
        api.user_types(api.group(), thread_id=OTHER_THREAD)
        api.user_types(api.group(), thread_id=THREAD, user_id=7)
        api.user_types(api.dm(7))
        for _ in range(20):
            api.user_types(api.dm())
        pid = await started_early(gateway)
        assert psutil.Process(pid).environ()["GIT_AUTHOR_NAME"] == "user1001"
        await exchange(model, dm)
        session = await gateway.session(pid=pid, chat=dm.id, state="idle")
        await gateway.call("sessions.lend", session=session["id"])
        await eventually(lambda: not any(gateway.state_dir.glob("host/launches/*")), "no launch")
        await gateway.session(state="stopped", chat=dm.id)
        api.user_types(api.dm())  # It is too soon for another.
        await exchange(model, dm)
        assert gateway.log.count(" early, as pid") == 1

        api.user_types(api.group(), thread_id=THREAD)
        await gateway.session(pid=await started_early(gateway), chat=str(THREAD))


async def test_claude_code_measures_its_context_while_it_waits(gateway, model, chat):
    await gateway.start()
    await told(chat, "/new", "New session")
    early = await once_reported(gateway, lambda early: "context_window" in early.get("status", ()))
    assert early["status"]["context_window"] > 0 and not model.calls


async def test_the_agent_gets_what_a_command_has_changed_since_it_started(gateway, model, chat):
    (gateway.workspace / "CLAUDE.md").write_text("the-old-rule\n")
    await gateway.start()
    await told(chat, "/new", "New session")
    await once_reported(gateway, lambda early: "context_window" in early.get("status", ()))
    await told(chat, "/sh echo the-new-rule > CLAUDE.md; echo $((6 * 7))", "42")
    request = json.dumps((await exchange(model, chat)).body)
    assert "the-new-rule" in request and "the-old-rule" not in request


async def test_a_command_also_ends_an_early_start_that_is_under_way(gateway, chat):
    install_plugin(gateway, "slow", SLOW_FOR_THE_FIRST)
    await gateway.start()
    await told(chat, "/new", "New session")
    await eventually((gateway.workspace / "spawning-for-1").exists, "the start")
    chat.say("/sh touch go")
    await logged(gateway, "no early start")
    assert not processes(gateway)
