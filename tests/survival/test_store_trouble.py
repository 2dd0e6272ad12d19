"""A full disk, and a database that is locked or damaged."""

import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from gateway.host.paths import socket_path
from gateway.host.tree import is_alive
from gateway.store import values
from gateway.testing import Say, eventually
from tests.support.faults import answer_held, full_disk, locked_database, reported
from tests.support.scripts import agent_calls, bash, exchange

WARNING = "cannot save anything"


async def pid_of(gateway):
    return (await gateway.call("status"))["pid"]


def damage(gateway, table):
    """Overwrite the first page of a table, in a database that nothing has open."""
    file = gateway.state_dir / "gateway.db"
    with closing(sqlite3.connect(file)) as db:
        (size,) = db.execute("PRAGMA page_size").fetchone()
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        (page,) = db.execute(query, (table,)).fetchone()
    with file.open("r+b") as stream:
        stream.seek((page - 1) * size)
        stream.write(b"\xff" * size)


async def endless_command(gateway, chat):
    gateway.agent["allowed_tools"] = ["Bash(sh endless.sh)"]
    (gateway.workspace / "endless.sh").write_text("echo $$ > new; mv new pid; exec sleep 600")
    gateway.model.script("cue-endless", bash("sh endless.sh"), Say("never-said"))
    await gateway.start()
    chat.say("cue-endless")
    await eventually((file := gateway.workspace / "pid").exists, "the command")
    await chat.until(lambda: chat.shown("endless.sh"), "the command in the progress message")
    return psutil.Process(int(file.read_text()))


@pytest.mark.parametrize(
    ("platform", "trouble", "cause"),
    [("telegram", locked_database, "locked"), ("discord", full_disk, "disk is full")],
    indirect=["platform"],
)
async def test_those_who_wait_or_write_are_warned_and_answered_later(
    gateway, model, platform, trouble, cause
):
    admin, waiting, writing = platform.dm(), platform.dm(1), platform.dm(2)
    stranger = platform.dm(3, allowed=False)
    model.script("cue-late", Say("late-answer"))
    gate = await answer_held(gateway, waiting)
    with trouble(gateway, await pid_of(gateway)):
        gate.set()
        stranger.say("hello")
        writing.say("cue-late")
        for chat in (admin, waiting, writing):
            assert cause in (await chat.sees(WARNING)).text
        await reported(gateway, "store_error")
        assert len(agent_calls(model)) == 1

    await waiting.sees("the-answer")
    await writing.sees("late-answer")
    assert len(agent_calls(model)) == 2
    assert [len(chat.shown(WARNING)) for chat in (admin, waiting, writing, stranger)] == [
        1,
        1,
        1,
        0,
    ]
    assert len([message for message in waiting.shown("the-answer") if not message.silent]) == 1
    assert "Traceback" not in gateway.log
    assert sum(call.method == "identify" for call in platform.api.calls) <= 1


@pytest.mark.parametrize(
    ("platform", "way"),
    [("telegram", "button"), ("discord", "words")],
    indirect=["platform"],
)
async def test_stop_gets_through_a_full_disk_and_the_turn_is_not_resumed(
    gateway, model, platform, way
):
    chat = platform.dm()
    command = await endless_command(gateway, chat)
    with full_disk(gateway, await pid_of(gateway)):
        chat.say("/status")  # The stop comes behind something that cannot be stored.
        await chat.sees(WARNING)
        if way == "button":
            platform.press(chat.id, chat.user, await chat.offered("Stop"), "Stop")
        else:
            chat.say("/stop")
        await chat.sees("Stopped.")
        assert not is_alive(command)

    await chat.sees("told to stop")
    assert "[gateway]" not in (await exchange(model, chat)).text
    assert len(agent_calls(model)) == 2


async def test_a_stop_that_cannot_find_its_session_names_a_way_that_works(gateway, telegram):
    command = await endless_command(gateway, chat := telegram.dm())
    await gateway.kill(signal.SIGTERM)
    damage(gateway, "sessions")
    await gateway.start(wait=False)
    chat.say("/stop")
    assert "damaged" in (await chat.sees("gateway stop")).text
    await gateway.cli("stop")
    assert not is_alive(command)


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_discord_logins_on_a_full_disk_are_counted(gateway, model, platform):
    chat, api = platform.dm(), platform.api

    def logins():
        return sum(call.method == "identify" for call in api.calls)

    async def log_in_again():
        before = logins()
        api.gateway.invalidate_session()
        await eventually(lambda: logins() > before and api.connected, "a login")

    await gateway.start()
    await exchange(model, chat)
    with full_disk(gateway, await pid_of(gateway)):
        await log_in_again()
        await log_in_again()
    await log_in_again()
    await exchange(model, chat)
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db:
        assert len(values.get(db, "channel discord", "sessions")) == logins() == 4


async def test_a_restart_during_a_lock_keeps_the_agent_and_the_plugins(gateway, model, chat):
    gate = await answer_held(gateway, chat)
    await gateway.kill(signal.SIGTERM)
    with locked_database(gateway):
        await gateway.start()
        await gateway.session(state="working", restart_pending=False)
    assert await gateway.call("schedules.list") == []  # A plugin that has tables.
    gate.set()
    await chat.sees("the-answer")
    assert len(agent_calls(model)) == 1


async def test_a_restart_on_a_full_disk_keeps_the_gateway_and_the_answer(gateway, model, telegram):
    gate = await answer_held(gateway, chat := telegram.dm())
    with full_disk(gateway, await pid_of(gateway)):
        gate.set()
        await chat.sees(WARNING)  # So the log, too, has something that it cannot write.
        await gateway.call("restart")
        chat.say("/status")
        await chat.until(lambda: len(chat.shown(WARNING)) == 2, "the next gateway's warning")
    await chat.until(lambda: any(not m.silent for m in chat.shown("the-answer")), "the answer")
    assert len(agent_calls(model)) == 1


async def test_a_database_that_does_not_open_is_waited_for(gateway, model, platform):
    admin, chat, file = platform.dm(), platform.dm(1), gateway.state_dir / "gateway.db"
    model.script("cue-late", Say("late-answer"))
    gateway.state_dir.mkdir()
    file.write_bytes(b"no database" * 500)
    await gateway.start(wait=False)
    await admin.sees(WARNING)
    calls = platform.api.calls
    await eventually(lambda: {"identify", "getUpdates"} & {c.method for c in calls}, "the channel")
    chat.say("cue-late")
    assert "damaged" in (await chat.sees(WARNING)).text
    assert "not a database" in (await gateway.cli("status")).stderr

    file.unlink()
    await chat.sees("late-answer")


async def test_a_gateway_that_waits_for_its_store_can_be_stopped(gateway, chat):
    gateway.state_dir.mkdir()
    (gateway.state_dir / "gateway.db").write_bytes(b"no database" * 500)
    await gateway.start(wait=False)
    await eventually(socket_path(gateway.state_dir, "control").exists, "the control socket")
    await gateway.call("stop")
    await eventually(lambda: not gateway.running, "the gateway to end")


async def test_damage_that_a_stored_message_meets_later_is_reported(gateway, chat):
    await gateway.start()
    await gateway.stop()
    damage(gateway, "history")
    await gateway.start()
    chat.say("hello")
    assert "damaged" in (await chat.sees(WARNING)).text


async def test_a_disk_that_is_also_full_for_the_host_is_reported_unasked(gateway, model, chat):
    gate = await answer_held(gateway, chat)
    status = await gateway.call("status")
    with full_disk(gateway, status["pid"]), full_disk(gateway, status["host_pid"]):
        gate.set()
        await chat.sees(WARNING)
    await chat.sees("the-answer")
    assert len(agent_calls(model)) == 1


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_a_slash_stop_on_a_full_disk_is_not_called_a_failure(gateway, platform):
    chat = platform.dm()
    command = await endless_command(gateway, chat)
    await eventually(lambda: platform.api.commands.get(None), "the slash commands")
    with full_disk(gateway, await pid_of(gateway)):
        platform.api.user_command(int(chat.id), "stop")
        await chat.sees("Stopped.")
        await chat.sees("Unless this was to stop the agent")
    assert not is_alive(command) and "Traceback" not in gateway.log
