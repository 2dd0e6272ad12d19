from gateway.testing import eventually
from tests.support.faults import answer_held, reported
from tests.support.scripts import exchange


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
    message, notice = await gateway.call("outbox.list")
    assert "could not be delivered" in notice["text"]
    assert "blocked" in message["error"] and message["text"] == "the-answer"

    telegram.api.block(int(chat.id), False)
    await gateway.call("outbox.retry")
    await chat.sees("the-answer")
