"""Messages that have to wait: behind others, for a closed chat, or through a restart."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from gateway.api import Button, Rate
from gateway.base.tasks import Tasks
from gateway.builtin import alerts
from gateway.store import outbox
from gateway.store.outbox import OutboxMessage
from gateway.testing import eventually

DAY = 86400
on_telegram = pytest.mark.parametrize("delivery", ["telegram"], indirect=True)


def sends(delivery):
    return [call for call in delivery.api.calls if call.method == delivery.api.SEND]


async def store_old(delivery, *texts):
    """Messages from two days ago, which no worker has seen."""
    for text in texts:
        await delivery.db.write(outbox.add, text, delivery.to, OutboxMessage(text), None)
    await delivery.backdate(2 * DAY)


@asynccontextmanager
async def alerting(delivery):
    access, tasks = SimpleNamespace(admins=lambda _: [str(delivery.api.user_id)]), Tasks()
    admins = alerts.AdminAlerts(delivery.channels, access, delivery.outbox, tasks)
    tasks.spawn(alerts.DeliveryAlerts(delivery.db, admins, delivery.bus).run(), "alerts")
    yield delivery.platform.dm()
    await tasks.close()


@on_telegram
async def test_an_old_message_gets_a_last_attempt(delivery):
    await store_old(delivery, "old")
    await delivery.deliver()
    assert delivery.texts == ["old"]


async def test_messages_that_expire_share_one_notice(delivery):
    await store_old(delivery, *(f"old {n}" for n in range(30)))
    delivery.api.fail_next(delivery.api.SEND, 503)
    await delivery.deliver("new")
    notice, new = delivery.texts
    assert "could not be delivered here within 24 h" in notice and new == "new"
    assert len(await delivery.failed()) == 30


@on_telegram
async def test_a_notice_outlasts_the_outage_and_is_not_repeated(delivery):
    delivery.api.block(int(delivery.chat.id))
    for text in ("first", "second"):
        await store_old(delivery, text)
        delivery.sender.wake(delivery.to)

        async def given_up(text=text):
            return text in [entry.message.text for entry in await delivery.failed()]

        await eventually(given_up)
    delivery.api.block(int(delivery.chat.id), False)
    await delivery.deliver()
    assert [text[:1] for text in delivery.texts] == ["⚠"]


async def test_the_admins_hear_of_a_closed_chat_even_after_a_crash(delivery):
    delivery.api.block(int(delivery.chat.id))
    await delivery.post("first", "second")
    await eventually(lambda: len(sends(delivery)) > 1, "a second attempt")
    async with alerting(delivery) as admin:  # As the next gateway would start it.
        alert = await admin.sees("are not arriving")
    assert f"{delivery.to.channel}:{delivery.to.chat}" in alert.text


@on_telegram
async def test_a_chat_that_refuses_everything_causes_one_alert_and_no_loop(delivery):
    delivery.refuse(lambda call: delivery.chat.id in str(call.params.get("chat_id")), 400, "no")
    async with alerting(delivery) as admin:
        await delivery.deliver("first", "second", "third")
        await admin.sees("are not arriving")
    assert len(admin.messages) == 1 and len(await delivery.failed()) == 6


@on_telegram
async def test_a_backlog_is_bounded_and_keeps_what_matters(delivery):
    card = OutboxMessage("card", ((Button("Allow", "/answer"),),))
    receipt = OutboxMessage("receipt", ((Button("Steps", "/steps"),),), silent=True, minor=True)
    await delivery.deliver("first", card, receipt, *(f"news {n}" for n in range(119)), "the answer")
    notice, *texts = delivery.texts
    assert "older ones are being left out" in notice and len(texts) <= 100
    assert (*texts[:2], *texts[-2:]) == ("first", "card", "news 118", "the answer")
    assert "receipt" not in texts
    assert len(texts) + len(await delivery.failed()) == 123


async def test_a_receipt_whose_edit_fails_holds_up_no_answer(delivery):
    await delivery.deliver("Working")
    delivery.api.fail_next(delivery.api.EDIT, 503, times=1000)
    await delivery.post(OutboxMessage("receipt", replaces=delivery.chat.messages[0].id), "answer")
    await delivery.chat.sees("answer")


async def test_what_is_urgent_waits_for_neither_a_long_message_nor_its_flood_limit(delivery):
    delivery.channel.rates = lambda chat: [Rate("group", 3, 3000)]
    await delivery.post("word " * 3000, "later")
    await delivery.chat.until(lambda: len(delivery.texts) == 2, "two parts")
    await delivery.post(OutboxMessage("Stopped.", urgent=True))
    await delivery.chat.sees("Stopped.")


@on_telegram
async def test_a_call_that_is_slow_to_arrive_does_not_let_later_ones_flood(delivery):
    del delivery.channel.rates
    delivery.api.flood_control = True
    delivery.api.delay_next(delivery.api.SEND, 0.7)
    await delivery.deliver("one", "two", "three", "four")
    assert len(sends(delivery)) == len(delivery.texts) == 4


@on_telegram
async def test_an_edit_without_text_holds_up_no_later_message(delivery):
    await delivery.deliver(OutboxMessage("card", key="card"), OutboxMessage(edits="card"), "next")
    assert delivery.texts == ["card", "next"]


@on_telegram
async def test_no_words_make_a_message_urgent(delivery):
    await delivery.deliver("first", '{"urgent":true}', OutboxMessage("Stopped.", urgent=True))
    assert delivery.texts == ["Stopped.", "first", '{"urgent":true}']


async def test_closing_finishes_the_send_under_way_and_begins_no_other(delivery):
    delivery.api.delay_next(delivery.api.SEND, 0.3, after_effect=True)
    await delivery.post("first", "second")
    await delivery.chat.sees("first")
    await delivery.sender.close()
    (left,) = await delivery.db.read(outbox.unsent)
    assert (left.message.text, left.unsure_since) == ("second", None)


@pytest.mark.parametrize("delivery", ["discord"], indirect=True)
async def test_a_slash_command_is_answered_where_the_bot_may_not_write(delivery):
    api, chat = delivery.api, delivery.chat
    await eventually(lambda: api.commands, "the commands to be registered")
    api.block(api.group())
    await api.wait_for_answer(api.user_command(api.group(), "stop"))
    await delivery.inlet.got("/stop")
    file = await delivery.files.save("changes.diff", b"+")
    await delivery.deliver(OutboxMessage("Run it?", files=(file,), key="card"))
    await delivery.deliver(OutboxMessage("Allowed", edits="card"))
    assert "may not write in this channel" in chat.messages[0].text
    assert delivery.texts[1:] == ["Allowed"] and delivery.file_names == ["changes.diff"]


@pytest.mark.parametrize("delivery", ["discord"], indirect=True)
async def test_a_strangers_command_opens_no_closed_chat(delivery):
    api = delivery.api
    await eventually(lambda: api.commands, "the commands to be registered")
    api.block(api.group())
    await api.wait_for_answer(api.user_command(api.group(), "stop", user_id=api.user_id + 9))
    await delivery.post("private")
    await eventually(lambda: len(sends(delivery)) > 1, "a second attempt")
    assert not delivery.chat.shown("private")
