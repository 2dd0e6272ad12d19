import asyncio
import os
import shlex
import shutil
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from gateway.testing import Say, Tool, eventually
from tests.support.scripts import BackgroundTask, agent_calls, bash, exchange, transcript


def sql(gateway, statement, *values):
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        return db.execute(statement, values).fetchall()


async def hold(gateway, chat):
    """Begin a turn whose command never ends, and return that command."""
    gateway.agent["allowed_tools"] = ["Bash"]
    gateway.model.script("cue-hold", bash("echo $$ >> pids; exec sleep 600"))
    await gateway.start()
    await exchange(gateway.model, chat, "marmalade")
    chat.say("cue-hold")
    pids = gateway.workspace / "pids"
    return psutil.Process(int(await eventually(lambda: pids.exists() and pids.read_text(), "pid")))


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


async def test_a_button_and_a_reply_outlive_the_gateway(gateway, model, chat):
    gate = asyncio.Event()
    reply = Tool("mcp__gateway__reply", {"text": "halfway"}, gate=gate)
    model.script("cue-work", bash("echo once >> ran"), reply, Say("the-answer"))
    await gateway.start()
    chat.say("cue-work")
    card = await chat.offered("Allow")
    pid = (await gateway.session(state="asking"))["pid"]

    await gateway.kill()
    await gateway.start()
    await chat.press(card, "Allow")
    call = await model.wait_for("cue-work", 2)
    await gateway.kill(signal.SIGTERM)
    gate.set()
    await call.done.wait()
    await gateway.start()

    await chat.sees("the-answer")
    session = await gateway.session(state="idle", pid=pid)
    history = await gateway.call("sessions.history", session=session["id"])
    assert [e["text"] for e in history if e["role"] == "assistant"] == ["halfway", "the-answer"]
    assert (gateway.workspace / "ran").read_text() == "once\n" and len(agent_calls(model)) == 3


async def test_a_tasks_deadline_is_the_same_after_a_restart(gateway, model, chat):
    await gateway.start()
    await (task := BackgroundTask(model)).start(chat)
    before = await gateway.session(state="waiting")
    stale = gateway.state_dir / "typing" / "test" / "stale.processing"
    await gateway.kill()
    stale.touch()
    await gateway.start()
    await gateway.session(state="waiting", pid=before["pid"], background=before["background"])
    await eventually(lambda: [f.name for f in stale.parent.glob("*")] == ["1.processing"], "typing")
    task.gate.set()
    await chat.sees(task.report)


@pytest.mark.parametrize("how", ["restart", "kill and run"])
async def test_an_agent_can_restart_its_own_gateway(gateway, model, chat, how):
    gateway.agent["allowed_tools"] = ["Bash"]
    await gateway.start()
    before, command = await gateway.call("status"), shlex.join(gateway.command)
    script = f"{command} restart"
    if how == "kill and run":
        script = (
            f"kill -9 {before['pid']}; nohup {command} run > /dev/null 2>&1 &"
            f" until {command} status; do sleep 0.1; done"
        )
    model.script("cue-restart", bash(script), Say("back-again"))
    chat.say("cue-restart")
    await chat.sees("back-again")
    assert (await gateway.call("status"))["started_at"] > before["started_at"]

    os.kill((await gateway.session(state="idle"))["pid"], signal.SIGKILL)
    await gateway.session(state="stopped")
    assert "cue-restart" in transcript(await exchange(model, chat))


async def test_a_killed_agent_is_resumed_and_its_command_ended(gateway, model, chat):
    command = await hold(gateway, chat)
    model.script("crashed during the last turn", Say("carrying-on"))
    os.kill((await gateway.session(state="working"))["pid"], signal.SIGKILL)
    await chat.sees("Resuming")
    await chat.sees("carrying-on")
    assert has_ended(command) and "marmalade" in transcript(agent_calls(model)[-1])
    assert len((gateway.workspace / "pids").read_text().split()) == 1


@pytest.mark.parametrize("disaster", ["host crash", "reboot", "stop"])
async def test_the_chat_is_told_what_was_interrupted(gateway, model, chat, disaster):
    command = await hold(gateway, chat)
    if disaster == "host crash":
        os.kill((await gateway.call("status"))["host_pid"], signal.SIGKILL)
    elif disaster == "reboot":
        await gateway.kill()
        for process in sorted(gateway.processes(), key=lambda process: process.create_time()):
            process.kill()
        await gateway.start()
    else:
        await gateway.stop()
        assert gateway.processes() == []
        await gateway.start()
    await chat.sees("shut down" if disaster == "stop" else "cue-hold")
    assert has_ended(command)
    assert "marmalade" in transcript(await exchange(model, chat))


async def test_the_stored_history_replaces_a_transcript_that_is_gone(gateway, model, chat):
    await gateway.start()
    await exchange(model, chat, "marmalade")
    await gateway.stop()
    shutil.rmtree(gateway.home / ".claude" / "projects")
    await gateway.start()
    given = transcript(await exchange(model, chat, "crumpet"))
    assert (given.count("marmalade"), given.count("crumpet")) == (1, 1)
    await chat.sees("context is lost")
    assert transcript(await exchange(model, chat)).count("marmalade") == 1
    assert len(sql(gateway, "SELECT 1 FROM history WHERE text LIKE '%marmalade%'")) == 1


async def test_a_sleep_that_passes_no_deadline_still_uses_up_no_grace(gateway, model, chat):
    async def grace_ends():
        [task] = (await gateway.session())["background"]
        return task["grace_ends_at"]

    async def moved():
        return await grace_ends() >= before + 5

    await gateway.start()
    await BackgroundTask(model).start(chat)
    before = await grace_ends()
    process = psutil.Process((await gateway.call("status"))["pid"])
    process.suspend()
    await asyncio.sleep(5.5)  # The sleep itself, of the shortest length that counts as one.
    process.resume()
    await eventually(moved, "the grace to be extended", timeout=10)


async def test_unreadable_state_and_an_unfinished_deletion_are_put_right(gateway, model, chat):
    other = gateway.chat("2")
    await gateway.start()
    await exchange(model, chat, "marmalade")
    await exchange(model, other, "doomed")
    doomed = (await gateway.session(chat="2"))["id"]
    await gateway.stop()
    sql(gateway, "UPDATE session_states SET state = 'garbage'")
    sql(gateway, "INSERT INTO journal VALUES (NULL, 0, 'delete', ?, 'test', 'started')", doomed)

    await gateway.start()
    assert "marmalade" in transcript(await exchange(model, chat))
    await eventually(lambda: sql(gateway, "SELECT count(*) FROM sessions") == [(1,)], "deletion")


@pytest.mark.parametrize("broken", ["program", "workspace", "login"])
async def test_an_agent_that_cannot_work_says_why(gateway, model, chat, broken):
    if broken == "program":
        gateway.agent["command"] = ["no-such-agent"]
    elif broken == "login":
        del gateway.env["ANTHROPIC_API_KEY"]
    await gateway.start()
    if broken == "workspace":
        gateway.workspace.rmdir()
    chat.say("hello")
    cause = {"program": "no-such-agent", "workspace": "does not exist", "login": "auth login"}
    assert "\\`" not in (await chat.sees(cause[broken])).text
    await gateway.session(state="idle" if broken == "login" else "stopped")


async def test_past_the_limit_the_idlest_agent_makes_room_and_a_busy_one_never(
    gateway, model, chat
):
    gate, other = asyncio.Event(), gateway.chat("2")
    gateway.config["sessions"]["max_live"] = 1
    model.script("cue-slow", Say("slow-answer", gate=gate))
    model.script("cue-next", Say("next-answer"))
    await gateway.start()
    chat.say("cue-slow")
    await model.wait_for("cue-slow")
    other.say("cue-next")
    await other.sees("Your message is waiting")

    gate.set()
    await other.sees("next-answer")
    await chat.sees("slow-answer")
    await gateway.session(chat="1", state="stopped")
