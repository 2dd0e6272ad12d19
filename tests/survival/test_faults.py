import asyncio
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from gateway.testing import Say, eventually
from tests.support.scripts import agent_calls, exchange


async def answer_held(gateway, chat):
    gate = asyncio.Event()
    gateway.model.script("cue-work", Say("the-answer", gate=gate))
    await gateway.start()
    chat.say("cue-work")
    await chat.offered("Stop")
    await gateway.model.wait_for("cue-work")
    return gate


async def reported(gateway, field, wanted=bool):
    async def probe():
        return wanted((await gateway.call("status"))[field])

    await eventually(probe, f"{field} in the status")


async def test_an_outage_keeps_answers_in_order_and_shows_in_the_status(gateway, telegram):
    chat = telegram.dm()
    gate = await answer_held(gateway, chat)
    telegram.api.outage(600, 503)
    gate.set()
    await gateway.session(state="idle")
    await gateway.call("send", text="the-notice", notice=True)
    await reported(gateway, "channels", lambda channels: not channels[0]["healthy"])
    await gateway.kill()

    telegram.api.outage(0)
    await gateway.start()
    assert (await chat.sees("the-answer")).at < (await chat.sees("the-notice")).at
    await chat.until(lambda: len(chat.messages) == 2, "the progress message to go")


async def test_a_send_of_unknown_outcome_is_repeated_and_marked(gateway, telegram):
    chat = telegram.dm()
    gate = await answer_held(gateway, chat)
    telegram.api.drop_next("sendMessage", after_effect=True)
    gate.set()
    await chat.sees("possibly a repeat")
    copies = [message.text for message in chat.shown("the-answer") if not message.silent]
    assert ["repeat" in copy for copy in copies] == [False, True]


async def test_a_hung_send_holds_up_neither_typing_nor_another_chat(gateway, model, telegram):
    chat, other = telegram.dm(), telegram.dm(1)
    gate = await answer_held(gateway, chat)
    telegram.api.delay_next("sendMessage", 600)
    gate.set()
    await eventually(
        lambda: any("the-answer" in str(c.params) for c in telegram.api.calls), "a send"
    )
    await gateway.session(state="idle")
    assert not list(gateway.state_dir.glob("typing/*/*"))
    await exchange(model, other)


async def test_what_cannot_be_delivered_is_listed_and_can_be_retried(gateway, telegram):
    gateway.config["limits"] = {"deliver_for": 1}
    chat = telegram.dm()
    gate = await answer_held(gateway, chat)
    telegram.api.block(int(chat.id))
    gate.set()
    await reported(gateway, "outbox", lambda outbox: outbox["failed"])
    (message,) = await gateway.call("outbox.list")
    assert "blocked" in message["error"] and message["text"] == "the-answer"

    telegram.api.block(int(chat.id), False)
    await gateway.call("outbox.retry")
    await chat.sees("the-answer")


@contextmanager
def locked_database(gateway, pid):
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full_disk(gateway, pid):
    """No file of the gateway's can take another byte."""
    if sys.platform != "linux":
        pytest.skip("only Linux changes the limits of a running process")
    process = psutil.Process(pid)
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    process.rlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("trouble", [locked_database, full_disk])
async def test_what_cannot_be_stored_is_not_acknowledged(gateway, model, telegram, trouble):
    chat, other = telegram.dm(), telegram.dm(1)
    model.script("cue-late", Say("late-answer"))
    gate = await answer_held(gateway, chat)
    with trouble(gateway, (await gateway.call("status"))["pid"]):
        gate.set()
        other.say("cue-late")
        await reported(gateway, "channels", lambda channels: channels[0]["problem"])
        await reported(gateway, "store_error")
        assert len(telegram.api.pending_updates) == 1 and len(agent_calls(model)) == 1

    await chat.sees("the-answer")
    await other.sees("late-answer")
    assert len(agent_calls(model)) == 2
    assert len([message for message in chat.shown("the-answer") if not message.silent]) == 1
