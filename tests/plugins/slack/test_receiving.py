"""Live messages: when they are acknowledged, and in which chat they arrive."""

import pytest

from gateway.api import Button
from gateway.testing import eventually
from tests.support.chat_inlet import running
from tests.support.slack_bot import acknowledged, calls, closed, first_run, post
from tests.support.slack_socket import Envelope

DENY = ((Button("Deny", "/deny 1"),),)


async def test_a_message_is_acknowledged_once_stored_and_on_the_same_socket(api, channel, inlet):
    inlet.unstorable = {"first"}
    async with running(channel, inlet):
        api.user_says(api.dm(), "first")
        api.user_says(api.dm(), "!stop")
        await inlet.got("/stop")
        assert api.unacknowledged[0].payload["event"]["text"] == "first"
        inlet.unstorable = set()
        await acknowledged(api)
    assert "first" in inlet.texts
    assert (api.socket.opened, inlet.troubles) == (1, [])


async def test_a_message_that_was_never_stored_is_read_after_a_restart(api, channel, inlet):
    async with running(channel, inlet):
        api.user_says(api.dm(), "first")
        await acknowledged(api)
        inlet.unstorable = {"second"}
        api.user_says(api.dm(), "second")
        api.user_says(api.dm(), "third")
        await inlet.got("third")
    inlet.unstorable = set()
    async with running(channel, inlet):
        await inlet.got("second")


async def test_a_mention_arrives_once_and_opens_a_thread_unless_it_is_a_command(
    api, channel, inlet
):
    group = api.group()
    async with running(channel, inlet):
        api.user_says(group, "talk")
        await acknowledged(api)
        inlet.messages.clear()
        opening = api.user_says(group, f"{api.mention} fix it")
        for text in (f"{api.mention} !stop", "!queue more", "!other bot"):
            api.user_says(group, text)
        await acknowledged(api)
        api.user_says(group, "and this", reply_to=opening)
        await acknowledged(api)
    thread = f"{group}_{opening.id}"
    assert "app_mention" in {envelope.payload["event"]["type"] for envelope in api.socket.sent}
    assert [(m.text, m.chat, m.parent, m.addressed) for m in inlet.messages[:5]] == [
        ("fix it", thread, group, True),
        ("/stop", group, None, True),
        ("/queue more", group, None, True),
        ("!other bot", group, None, False),
        ("and this", thread, None, False),
    ]


async def test_a_thread_in_a_dm_is_a_chat_that_knows_its_first_message(api, channel, inlet):
    async with running(channel, inlet):
        answer = await post(channel, api.dm(), "Use List<String> &amp; more")
        api.user_says(api.dm(), "why?", reply_to=answer)
        reply = await inlet.got("why?")
    assert (reply.chat, reply.parent) == (f"{api.dm()}_{answer}", api.dm())
    assert reply.private and reply.threaded and not reply.quote
    assert (reply.starter.author, reply.starter.text) == ("Gateway", "Use List<String> &amp; more")


async def test_a_thread_on_a_card_is_a_reply_to_it_also_when_read_from_history(api, channel, inlet):
    async with running(channel, inlet):
        card = await post(channel, api.dm(), "Run it?", buttons=DENY)
        await channel.edit(api.dm(), card, channel.render("Run it?")[0], ())
        api.user_says(api.dm(), "this takes the cursor past the card")
        api.user_says(api.dm(), "live", reply_to=card)
        await acknowledged(api)
    await closed(api)
    api.user_says(api.dm(), "missed", reply_to=card)
    async with running(channel, inlet):
        for text in ("live", "missed"):
            reply = await inlet.got(text)
            assert (reply.chat, reply.threaded, reply.quote.id) == (api.dm(), False, card)


async def test_a_reply_to_a_card_waits_for_history_and_holds_up_nothing(api, channel, inlet):
    card = await post(channel, api.dm(), "Run it?", buttons=DENY)
    api.fail_next("conversations.history", times=1000)
    async with running(channel, inlet):
        api.user_says(api.dm(), "too risky", reply_to=card)
        api.user_says(api.dm(), "!stop")
        await inlet.got("/stop")
        assert inlet.texts == ["/stop"]
        api.heal()
        assert (await inlet.got("too risky")).quote.id == card
    assert api.socket.opened == 1


@pytest.mark.parametrize("on_answer", [False, True])
async def test_a_thread_can_be_stopped_while_history_is_rate_limited(
    api, channel, inlet, on_answer
):
    dm = api.dm()
    first = await post(channel, dm, "Done.") if on_answer else api.user_says(dm, "topic")
    async with running(channel, inlet):
        work = api.user_says(dm, "work", reply_to=first)
        await acknowledged(api)
    api.fail_next("conversations.history", 429, times=1000, retry_after=60)
    async with running(channel, inlet):
        api.user_says(dm, "!stop", reply_to=first)
        assert (await inlet.got("/stop")).chat == f"{dm}_{work.thread_id}"


async def test_a_reply_to_the_bot_is_addressed_even_if_history_is_refused(api, channel, inlet):
    api.fail_next("conversations.history", 400, times=1000)
    async with running(channel, inlet):
        api.user_says(api.group(), "why?", reply_to=await post(channel, api.group(), "Done."))
        assert (await inlet.got("why?")).addressed


async def test_only_a_change_of_words_is_an_edit(api, channel, inlet):
    async with running(channel, inlet):
        message = api.user_says(api.dm(), "one")
        await acknowledged(api)
        api.unfurl(message)
        api.user_edits(message, "two")
        api.unfurl(message)
        own = await post(channel, f"{api.dm()}_{message.id}", "own")
        await channel.edit(api.dm(), own, channel.render("own, changed")[0], ())
        api.user_deletes(message)
        await acknowledged(api)
    assert inlet.distinct == ["one", "two"]
    assert [(m.id, m.chat) for m in inlet.messages if m.revision] == [(message.id, api.dm())]


async def test_the_talk_of_strangers_costs_no_calls(api, channel, inlet):
    async with running(channel, inlet):
        api.user_says(api.group(), f"hello <@{api.person(2)}>", user_id=api.person(1))
        await acknowledged(api)
    assert inlet.messages == calls(api, "users.info") == []


async def test_what_cannot_be_read_is_skipped_both_live_and_in_history(api, channel, inlet):
    await first_run(channel, inlet, api)
    odd = api.user_says(api.dm(), "odd")
    api.add_fields(odd, attachments=["not an object"])
    api.user_says(api.dm(), "missed")
    async with running(channel, inlet):
        await inlet.got("missed")
        api.socket.send(Envelope("events_api", {"event": {"type": "message"}}))
        await acknowledged(api)
    assert (inlet.texts, api.socket.opened) == (["missed"], 2)


async def test_a_press_names_its_thread_and_is_answered_in_private(api, channel, inlet):
    group, inlet.toast = api.group(), "Denied <!here>"
    thread = f"{group}_{api.user_says(group, 'topic').id}"
    async with running(channel, inlet):
        cards = [await post(channel, chat, "Run it?", buttons=DENY) for chat in (group, thread)]
        await post(channel, f"{group}_{cards[0]}", "A reply makes the card name a thread.")
        for card in cards:
            await api.wait_for_answer(api.press(api.message(group, card), "Deny"))
        await eventually(lambda: len(api.ephemerals) == 2, "the words for the presser")
    assert [(p.chat, p.data) for p in inlet.presses] == [(group, "/deny 1"), (thread, "/deny 1")]
    assert {m.thread_id for m in api.ephemerals} == {None, thread.partition("_")[2]}
    assert not any(message.pinged for message in api.ephemerals)


async def test_the_slash_command_runs_its_text_or_says_why_not(api, channel, inlet):
    async def answer(chat, text, **who):
        return (await api.wait_for_answer(api.slash_command(chat, "/gateway", text, **who))).answer

    public, private = api.add_chat().id, api.add_chat(chat_type="group").id
    stranger = api.person(1)
    async with running(channel, inlet):
        for text in ("", "stop", "/stop", "!queue a &lt; b", "!!compact"):
            assert await answer(api.group(), text) == ""
        assert "not allowed" in await answer(api.group(), "stop", user_id=stranger)
        for chat in (public, private):
            api.remove_bot(chat)
            assert "Invite it" in await answer(chat, "stop")
        await answer(api.dm(stranger), "start")  # The gateway answers this with a pairing code.
    assert inlet.texts == ["/help", "/stop", "/stop", "/queue a < b", "//compact", "/start"]
    assert all(message.addressed and not message.quotable for message in inlet.messages)
