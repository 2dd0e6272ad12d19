import asyncio
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from gateway.testing import Say, eventually
from tests.support.rooms import exchange, turns


async def answer_held(gateway, room):
    gate = asyncio.Event()
    gateway.model.script("cue-work", Say("the-answer", gate=gate))
    await gateway.start()
    room.say("cue-work")
    await room.offered("Stop")
    await gateway.model.wait_for("cue-work")
    return gate


async def reported(gateway, field, wanted=bool):
    async def probe():
        return wanted((await gateway.call("status"))[field])

    await eventually(probe, f"{field} in the status")


async def test_an_outage_keeps_answers_in_order_and_shows_in_the_status(gateway, telegram):
    room = telegram.dm()
    gate = await answer_held(gateway, room)
    telegram.api.outage(600, 503)
    gate.set()
    await gateway.session(state="idle")
    await gateway.call("send", text="the-notice", notice=True)
    await reported(gateway, "channels", lambda channels: not channels[0]["healthy"])
    await gateway.kill()

    telegram.api.outage(0)
    await gateway.start()
    assert (await room.sees("the-answer")).id < (await room.sees("the-notice")).id
    await room.until(lambda: len(room.shown()) == 2, "the progress message to go")


async def test_a_send_of_unknown_outcome_is_repeated_and_marked(gateway, telegram):
    room = telegram.dm()
    gate = await answer_held(gateway, room)
    telegram.api.drop_next("sendMessage", after_effect=True)
    gate.set()
    await room.sees("possibly a repeat")
    copies = [message.text for message in room.shown("the-answer") if not message.silent]
    assert ["repeat" in copy for copy in copies] == [False, True]


async def test_a_hung_send_holds_up_neither_typing_nor_another_chat(gateway, model, telegram):
    room, other = telegram.dm(), telegram.dm(1)
    gate = await answer_held(gateway, room)
    telegram.api.delay_next("sendMessage", 600)
    gate.set()
    await room.until(lambda: any("the-answer" in str(c.params) for c in telegram.api.calls), "it")
    await gateway.session(state="idle")
    assert not list(gateway.state_dir.glob("typing/*/*"))
    await exchange(model, other)


async def test_what_cannot_be_delivered_is_listed_and_can_be_retried(gateway, telegram):
    gateway.config["limits"] = {"deliver_for": 1}
    room = telegram.dm()
    gate = await answer_held(gateway, room)
    telegram.api.block(room.id)
    gate.set()
    await reported(gateway, "outbox", lambda outbox: outbox["failed"])
    (letter,) = await gateway.call("outbox.list")
    assert "blocked" in letter["error"] and letter["text"] == "the-answer"

    telegram.api.block(room.id, False)
    await gateway.call("outbox.retry")
    await room.sees("the-answer")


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
    room, other = telegram.dm(), telegram.dm(1)
    model.script("cue-late", Say("late-answer"))
    gate = await answer_held(gateway, room)
    with trouble(gateway, (await gateway.call("status"))["pid"]):
        gate.set()
        other.say("cue-late")
        await reported(gateway, "channels", lambda channels: channels[0]["problem"])
        await reported(gateway, "store_error")
        assert len(telegram.api.pending_updates) == 1 and len(turns(model)) == 1

    await room.sees("the-answer")
    await other.sees("late-answer")
    assert len(turns(model)) == 2
    assert len([message for message in room.shown("the-answer") if not message.silent]) == 1
