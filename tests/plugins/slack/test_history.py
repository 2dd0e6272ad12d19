"""Catching up on what was said while the gateway was away."""

import pytest

from gateway.testing import eventually
from gateway_slack import reader
from tests.support.chat_inlet import running
from tests.support.slack_bot import acknowledged, calls, closed, first_run, post, until

HISTORY = "conversations.history"


async def test_what_was_missed_comes_in_order_before_what_is_live(api, channel, inlet):
    api.user_says(api.dm(), "before the first start")
    await first_run(channel, inlet, api)
    api.page_size, missed = 2, [f"missed {number}" for number in range(7)]
    for text in missed:
        api.user_says(api.dm(), text)
    async with running(channel, inlet):
        api.user_says(api.dm(), "live")
        await acknowledged(api)
    assert inlet.distinct == [*missed, "live"]
    inlet.messages.clear()
    async with running(channel, inlet):
        api.user_says(api.dm(), "later")
        await acknowledged(api)
    assert inlet.distinct == ["later"]


async def test_known_new_and_broadcast_threads_are_read(api, channel, inlet):
    group, old = api.group(), api.user_says(api.group(), "old topic")
    async with running(channel, inlet):
        known = api.user_says(group, f"{api.mention} known")
        await acknowledged(api)
    await closed(api)
    inlet.messages.clear()
    api.page_size = 1
    api.user_says(group, "in known", reply_to=known)
    api.user_says(group, "in known, to all", reply_to=known, broadcast=True)
    new = api.user_says(group, f"{api.mention} new")
    api.user_says(group, "in new", reply_to=new)
    api.user_says(group, f"{api.mention} in old, to all", reply_to=old, broadcast=True)
    api.user_says(group, "end")
    async with running(channel, inlet):
        await inlet.got("end")
    assert [(m.text, m.chat.partition("_")[2]) for m in inlet.messages] == [
        ("in known", known.id),
        ("in known, to all", known.id),
        ("new", new.id),
        ("in new", new.id),
        ("in old, to all", old.id),
        ("end", ""),
    ]


async def test_a_thread_of_strangers_is_not_read_unless_it_may_hide_somebody(api, channel, inlet):
    await first_run(channel, inlet, api)
    for strangers in (2, 5):
        topic = api.user_says(api.group(), "topic", user_id=api.person(1))
        for number in range(1, strangers + 1):
            api.user_says(api.group(), "talk", user_id=api.person(number), reply_to=topic)
    api.user_says(api.group(), f"{api.mention} sixth", reply_to=topic)
    async with running(channel, inlet):
        await inlet.got("sixth")
    assert [call.params["ts"] for call in calls(api, "conversations.replies")] == [topic.id]


async def test_a_stranger_who_wrote_during_downtime_is_heard(api, channel, inlet):
    await first_run(channel, inlet, api)
    api.user_says(api.dm(api.person(1)), "let me in")
    async with running(channel, inlet):
        assert (await inlet.got("let me in")).private


@pytest.mark.parametrize("history_fails", [False, True])
async def test_what_a_stranger_wrote_is_not_run_after_pairing(api, channel, inlet, history_fails):
    stranger = api.person(1)
    chats = api.group(), api.dm(stranger)
    api.fail_next(HISTORY, times=1000 * history_fails)
    async with running(channel, inlet):
        for chat in chats:
            api.user_says(chat, f"{api.mention} old", user_id=stranger)
            api.user_says(chat, "!stop", user_id=stranger)
        await acknowledged(api)
    api.heal()
    inlet.messages.clear()
    inlet.paired.add(stranger)
    async with running(channel, inlet):
        for chat in chats:
            api.user_says(chat, f"{api.mention} new", user_id=stranger)
        await acknowledged(api)
    assert inlet.distinct == ["new", "new"]


@pytest.mark.parametrize("status", [400, 429, 500])
async def test_live_messages_arrive_whatever_history_answers(api, channel, inlet, status):
    api.fail_next(HISTORY, status, times=1000, retry_after=60)
    api.replies_in_channels = False
    async with running(channel, inlet):
        opening = api.user_says(api.group(), f"{api.mention} one")
        api.user_says(api.group(), f"{api.mention} two", reply_to=opening)
        await acknowledged(api)
    assert (inlet.texts, inlet.troubles) == (["one", "two"], [])


async def test_live_messages_arrive_while_history_hangs(api, channel, inlet, monkeypatch):
    monkeypatch.setattr(reader, "_HISTORY_AWAITED", 0.05)
    api.delay_next(HISTORY, 600, times=1000)
    dm = api.dm()
    async with running(channel, inlet):
        await until(api, lambda: calls(api, HISTORY), "the catching up to begin")
        api.user_says(dm, "!stop")
        await acknowledged(api)
    assert inlet.texts == ["/stop"]


async def test_a_live_message_does_not_hide_what_history_failed_to_give(api, channel, inlet):
    await first_run(channel, inlet, api)
    api.user_says(api.dm(), "missed")
    api.fail_next(HISTORY, 429, times=1000, retry_after=0)
    async with running(channel, inlet):
        api.user_says(api.dm(), "live")
        await acknowledged(api)
        api.heal()
        await inlet.got("missed")
    assert inlet.distinct == ["live", "missed"]


async def test_a_chat_that_cannot_be_listed_is_read_when_next_written_in(
    api, channel, inlet, monkeypatch
):
    await first_run(channel, inlet, api)
    monkeypatch.setattr(reader, "CLOCK_SKEW", 0)  # As after a long downtime.
    catch_up, ended = reader.Reader.catch_up, []

    async def noting_the_end(self):
        ended.append(await catch_up(self))

    monkeypatch.setattr(reader.Reader, "catch_up", noting_the_end)
    api.scopes.remove("mpim:read")
    api.user_says(api.dm(), "missed")
    async with running(channel, inlet):
        await eventually(lambda: ended, "the catching up to end")
        api.user_says(api.dm(), "live")
        await acknowledged(api)
    assert inlet.distinct == ["missed", "live"]


async def test_peoples_talk_from_before_a_threads_mention_is_not_read_as_for_the_bot(
    api, channel, inlet
):
    topic = api.user_says(api.group(), "topic")
    api.fail_next("conversations.replies", 429, times=1000)
    async with running(channel, inlet):
        for text in ("just drop the table", f"{api.mention} look"):
            api.user_says(api.group(), text, reply_to=topic)
            await acknowledged(api)
        api.heal()
        api.user_says(api.group(), "go on", reply_to=topic)
        await inlet.got("go on")
    assert "just drop the table" not in inlet.texts[inlet.texts.index("look") :]


async def test_a_thread_that_the_bot_only_posted_in_is_caught_up(api, channel, inlet):
    async with running(channel, inlet):
        topic = api.user_says(api.group(), "topic")
        await post(channel, f"{api.group()}_{topic.id}", "An answer to a script's prompt.")
        await until(api, lambda: len(api.socket.sent) > 1, "the bot's own event")
        await acknowledged(api)
    await closed(api)
    api.user_says(api.group(), "missed", reply_to=topic)
    async with running(channel, inlet):
        await inlet.got("missed")
