"""A host that does not answer, and output that cannot be read or has no end."""

import asyncio
import os
import signal

import psutil

from gateway.host.tree import is_alive
from gateway.testing import eventually
from tests.support.faults import answer_held, full_disk, hang_host, reported, spool_files
from tests.support.scripts import BackgroundTask, agent_calls, exchange


async def test_a_host_that_a_signal_has_stopped_carries_on(gateway, model, chat):
    gate = await answer_held(gateway, chat)
    host = (await gateway.call("status"))["host_pid"]
    os.kill(host, signal.SIGSTOP)
    gate.set()
    await chat.sees("the-answer")
    assert (await gateway.call("status"))["host_pid"] == host and len(agent_calls(model)) == 1


async def test_a_frozen_host_is_reported_and_replaced(gateway, model, chat):
    gateway.config["sessions"]["silence_timeout"] = 12
    gate = await answer_held(gateway, chat)
    agent = psutil.Process((await gateway.session(state="working"))["pid"])
    hang_host(gateway)
    gate.set()
    await chat.sees("is not answering")
    await chat.sees("cut off")
    assert not is_alive(agent)
    await exchange(model, chat)
    await reported(gateway, "host_error", lambda error: error is None)


async def test_no_deadline_passes_while_the_host_hides_the_agents_output(gateway, model, chat):
    task = BackgroundTask(model)
    await gateway.start()
    await task.start(chat)
    hang_host(gateway)
    task.gate.set()
    await chat.sees("is not answering")
    gateway.config["sessions"]["background_grace"] = 1
    gateway.save()
    assert "the audit" in (await chat.sees("cut off", timeout=120)).text
    assert not chat.shown("No longer waiting")


async def test_a_host_that_dies_before_a_finished_task_is_reported_is_told_of(gateway, model, chat):
    # The filter holds back all that follows the task's end.
    script = """"$0" "$@" | { sed -u '/background_tasks_changed","tasks":\\[]/q'; sleep 600; }"""
    gateway.agent["command"] = ["sh", "-c", script, *gateway.agent["command"]]
    task = BackgroundTask(model)
    await gateway.start()
    await task.start(chat)
    await gateway.session(state="waiting")
    task.gate.set()
    await gateway.session(state="working")
    os.kill((await gateway.call("status"))["host_pid"], signal.SIGKILL)
    assert "the audit" in (await chat.sees("cut off")).text


async def test_output_that_cannot_be_read_ends_the_turn_with_an_error(gateway, model, chat):
    gate = await answer_held(gateway, chat)
    await gateway.kill()
    gate.set()
    (file,) = spool_files(gateway)
    await eventually(lambda: b'"type":"result"' in file.read_bytes(), "the end of the turn")
    os.truncate(file, 0)

    await gateway.start()
    await chat.sees("its output could not be read")
    await exchange(model, chat)
    assert len(agent_calls(model)) == 2


async def test_output_that_cannot_be_written_is_reported_and_waited_for(gateway, model, chat):
    rest = asyncio.Event()
    gate = await answer_held(gateway, chat, chunks=2, hold=rest)
    with full_disk(gateway, (await gateway.call("status"))["host_pid"]):
        gate.set()
        assert "File too large" in (await chat.sees("cannot save the agent's output")).text
        await reported(gateway, "host_error")
        rest.set()
    await chat.sees("the-answer")
    await reported(gateway, "host_error", lambda error: error is None)
    assert len(agent_calls(model)) == 1


async def test_a_flood_of_short_lines_holds_up_no_other_chat_and_can_be_ended(gateway, model, chat):
    noisy = gateway.chat("2")
    command = ["sh", "-c", "touch flooding; exec yes"]
    gateway.config["agents"]["noisy"] = gateway.agent | {"command": command}
    gateway.config["channels"]["test"]["agent"] = "main"
    await gateway.start()
    noisy.say("/agent noisy")
    noisy.say("go")
    await eventually((gateway.workspace / "flooding").exists, "the flood")
    await exchange(model, chat)

    noisy.say("/stop")
    await noisy.sees("Stopped")
    session = await gateway.session(chat="2")
    await gateway.call("sessions.delete", session=session["id"])  # It waits for the agent's exit.
