"""The progress message, without a session behind it."""

import asyncio
import time
from unittest.mock import patch

import pytest

from gateway.contract.channel import Rate
from gateway.contract.views import Address
from gateway.outbox.progress import ProgressMessages
from gateway.outbox.progress_text import Work
from gateway.store import values
from gateway.testing import eventually

on_telegram = pytest.mark.parametrize("delivery", ["telegram"], indirect=True)


@pytest.fixture
async def progress(delivery):
    d = delivery
    progress = ProgressMessages(d.db, d.channels, d.sender, d.bus, d.redact)
    await progress.start()
    yield progress
    await progress.close(0)


def work(to, text=""):
    return Work(
        id="w",
        to=to,
        since=time.time(),
        busy=True,
        asking=False,
        activity="Working",
        tools_run=0,
        retry="",
        tools=(),
        tasks=(),
        text=text,
        streaming=bool(text),
        todos=(),
    )


@on_telegram
async def test_closing_finishes_the_send_under_way(delivery, progress):
    delivery.api.delay_next(delivery.api.SEND, 0.3, after_effect=True)
    progress.update("session", work(delivery.to, "words"), ())
    shown = await delivery.chat.offered("Stop")
    await asyncio.gather(progress.close(0), delivery.sender.close())
    assert shown.id in await delivery.db.read(values.get, "progress", "session")


@on_telegram
async def test_it_leads_to_its_session_before_its_id_is_told_and_once_it_is_gone(
    delivery, progress
):
    chat, to = delivery.chat, delivery.to
    delivery.api.delay_next(delivery.api.SEND, 0.3, after_effect=True)
    progress.update("session", work(to, "words"), ())
    shown = await chat.offered("Stop")
    assert await progress.session_of(to, shown.id, wait=True) == "session"

    progress.update("session", None, ())
    await chat.until(lambda: not chat.messages, "the message to go")
    assert await progress.session_of(to, shown.id, wait=False) == "session"
    assert not await progress.session_of(Address(to.channel, "another"), shown.id, wait=True)


@on_telegram
async def test_a_reply_to_another_message_does_not_wait_for_a_deletion(delivery, progress):
    progress.update("session", work(delivery.to, "words"), ())
    await delivery.chat.offered("Stop")
    begun, looked_up = asyncio.Event(), asyncio.Event()

    async def delete(chat, message_id):
        begun.set()
        await looked_up.wait()

    delivery.channel.delete = delete
    progress.update("session", None, ())
    await begun.wait()
    with patch("gateway.outbox.progress._CALL_AWAITED", 3600):
        assert not await asyncio.wait_for(progress.session_of(delivery.to, "0", wait=True), 20)
    looked_up.set()


@on_telegram
async def test_work_with_words_to_show_is_shown_sooner_than_work_without(delivery, progress):
    progress.update("silent", work(delivery.to), ())
    progress.update("writing", work(delivery.to, "words"), ())
    await delivery.chat.offered("Stop")
    assert "words" in delivery.chat.messages[0].text


@on_telegram
async def test_a_reply_and_a_receipt_can_wait_for_the_same_send(delivery, progress):
    delivery.api.delay_next(delivery.api.SEND, 0.3, after_effect=True)
    progress.update("session", work(delivery.to, "words"), ())
    shown = await delivery.chat.offered("Stop")
    reply = asyncio.create_task(progress.session_of(delivery.to, shown.id, wait=True))
    for _ in range(5):  # The reply's own look at the store comes first, and then it waits.
        await delivery.db.read(values.of, "progress")
    assert (await progress.message_id("session", "w"), await reply) == (shown.id, "session")


@pytest.mark.parametrize("delivery", ["discord"], indirect=True)
@pytest.mark.parametrize("arrived", [False, True])
async def test_a_send_of_unknown_outcome_leaves_nothing_behind(delivery, progress, arrived):
    delivery.api.drop_next(delivery.api.SEND, after_effect=arrived)
    progress.update("session", work(delivery.to, "words"), ())
    shown = await delivery.chat.offered("Stop")
    assert await progress.session_of(delivery.to, shown.id, wait=True) == "session"

    progress.update("session", None, ())
    await delivery.chat.until(lambda: not delivery.chat.messages, "the message to go")


@pytest.mark.parametrize("delivery", ["discord"], indirect=True)
async def test_a_second_attempt_does_not_take_the_room_left_for_answers(
    delivery, progress, caplog, monkeypatch
):
    caplog.set_level("INFO", "gateway.outbox.progress")
    running, two_an_hour = delivery.channels.get(delivery.to.channel), [Rate("chat", 2, 3600)]
    monkeypatch.setattr(running.channel, "rates", lambda chat: two_an_hour)
    monkeypatch.setattr("gateway.outbox.progress._REPEAT_TIMEOUT", 0.5)
    delivery.api.drop_next(delivery.api.SEND, after_effect=False)
    progress.update("session", work(delivery.to, "words"), ())
    await eventually(
        lambda: delivery.chat.messages or "no progress message" in caplog.text, "the attempt to end"
    )
    assert running.limiter.delay(delivery.to.chat, two_an_hour) == 0


@on_telegram
async def test_it_is_not_sent_again_where_that_could_show_two(delivery, progress, caplog):
    caplog.set_level("INFO", "gateway.outbox.progress")
    delivery.api.drop_next(delivery.api.SEND, after_effect=True)
    progress.update("session", work(delivery.to, "words"), ())
    await eventually(lambda: "no progress message" in caplog.text, "the send to be given up")
    assert len(delivery.chat.messages) == 1
