"""Replies and pushes: what they cost, and that a failure neither loses nor quietly repeats one."""

import time
from dataclasses import replace

import pytest

from gateway.api import (
    POSSIBLE_REPEAT,
    Button,
    ChannelError,
    OutcomeUnknown,
    Refused,
    RetryLater,
    StoreError,
    Unreachable,
)
from gateway.testing import eventually
from gateway_line import delivery, reply_log
from tests.support.chat_inlet import outgoing, running

MARKED = f"answer\n\n{POSSIBLE_REPEAT}"


async def test_a_token_is_used_once_and_in_its_own_chat_and_then_a_push(api, bot):
    asked = await bot.hears()
    await bot.send("elsewhere", api.group())
    first = await bot.send("first", reply_to=asked.id)
    await bot.send("second", reply_to=asked.id, silent=True, buttons=((Button("Go", "/go"),),))

    assert bot.sent() == [("reply", "first"), ("push", "second")]
    assert [(m.reply_to, m.silent) for m in bot.shown()] == [(asked.id, False), (None, True)]
    assert (first, bot.sent(api.group())) == (bot.shown()[0].id, [("push", "elsewhere")])
    assert all("retry_key" in call.params for call in api.calls if call.method == "push")


async def test_an_expired_token_gives_way_to_a_newer_one_and_then_to_a_push(api, bot):
    await bot.hears()
    api.expire_reply_tokens()
    await bot.hears()
    await bot.send("first")
    await bot.hears()
    api.expire_reply_tokens()
    await bot.send(await bot.lose("second", "push", arrives=True))
    assert bot.sent() == [("reply", "first"), ("push", "second")]


async def test_what_is_optional_costs_no_push_and_leaves_the_answer_its_token(api, bot):
    aside = {"optional": True, "silent": True}
    assert await bot.send("no token", optional=True) == ""
    await bot.hears()
    assert await bot.send("a receipt", **aside) == ""
    await bot.hears()
    await bot.send("a spare token", **aside)
    await bot.send("answer")
    await bot.send("queued", reply_to=(await bot.hears()).id, **aside)
    await bot.hears()
    await bot.send(await bot.lose(outgoing("a code", optional=True), "reply", arrives=True))
    assert bot.sent() == [("reply", t) for t in ("a spare token", "answer", "queued", "a code")]


async def test_silent_text_joins_the_next_message_even_after_a_restart_and_a_lost_answer(api, bot):
    await bot.hears()
    for text in ("long findings", "a warning", "a warning"):  # The last is a second attempt.
        assert await bot.send(text, silent=True) == ""
    await bot.send("See above.")
    assert bot.sent() == [("reply", "long findings\n\na warning"), ("reply", "See above.")]

    await bot.send("held", silent=True)
    await bot.restart()
    again = await bot.lose("answer", "push", arrives=True)
    await bot.restart()
    await bot.send(again)
    await bot.send("a" * 4000, silent=True)
    await bot.send("b" * 4000, silent=True)  # There is no room to hold this too.
    assert [text[:6] for _, text in bot.sent()[2:]] == ["held", "answer", "aaaaaa", "bbbbbb"]
    assert (len(api.replies), len(api.pushes)) == (1, 2)


async def test_silent_text_that_nothing_follows_takes_the_token_before_it_ends(bot, monkeypatch):
    monkeypatch.setattr(delivery, "_LAST_SECONDS", 61)
    async with running(bot.channel, bot.inlet):
        await bot.hears()
        await bot.send("compacted", silent=True)
        await eventually(bot.sent, "the notice", changed=bot.api.changed)
    await bot.send("later")
    assert bot.sent() == [("reply", "compacted"), ("push", "later")]


async def test_a_message_that_the_quota_held_up_says_that_more_may_wait(api, bot):
    api.quota, message = 0, outgoing("answer")
    with pytest.raises(Unreachable):
        await bot.send(message)
    await bot.hears()
    await bot.send(message)
    assert ["More may be waiting" in text for _, text in bot.sent()] == [False, True]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("method", "arrives", "sent"),
    [
        ("reply", False, [("reply", "answer")]),
        ("reply", True, [("reply", "answer"), ("push", MARKED)]),
        ("push", False, [("push", "answer")]),
        ("push", True, [("push", "answer")]),
    ],
)
async def test_a_call_whose_answer_is_lost(bot, method, arrives, sent, restart):
    asked = await bot.hears()
    if method == "push":
        bot.api.expire_reply_tokens()
    again = await bot.lose(outgoing("answer", reply_to=asked.id), method, arrives=arrives)
    if restart:
        await bot.restart()
    await bot.hears()  # A new token must not tempt it into a second copy.
    assert await bot.send(again) == bot.shown()[-1].id
    assert bot.sent() == sent


async def test_a_marked_push_is_itself_not_repeated(bot):
    await bot.hears()
    again = await bot.lose("answer", "reply", arrives=True)
    await bot.lose(again, "push", arrives=True)
    await bot.restart()
    await bot.send(again)
    assert bot.sent() == [("reply", "answer"), ("push", MARKED)]


async def test_a_push_that_has_outlived_its_retry_key_is_marked_under_another(bot):
    again = await bot.lose("answer", "push", arrives=True)
    await bot.send(replace(again, unsure_since=time.time() - 24 * 3600))
    assert bot.sent() == [("push", "answer"), ("push", MARKED)]


async def test_a_lost_reply_is_marked_even_after_many_other_replies(api, bot, monkeypatch):
    monkeypatch.setattr(reply_log, "_KEPT", 2)
    await bot.hears()
    again = await bot.lose("answer", "reply", arrives=True)
    for _ in range(2):
        await bot.hears(chat=api.group())
        await bot.send("other", api.group())
    await bot.send(again)
    await bot.send(await bot.lose("later", "push", arrives=True))
    assert bot.sent() == [("reply", "answer"), ("push", MARKED), ("push", "later")]


async def test_a_lost_reply_in_place_of_a_refused_push_is_not_repeated_unmarked(api, bot):
    again = await bot.lose("answer", "push", arrives=False)
    api.quota = 0
    with pytest.raises(Unreachable):
        await bot.send(again)
    await bot.hears()
    await bot.lose(again, "reply", arrives=True)
    api.quota = None
    await bot.restart()
    await bot.send(again)
    assert bot.sent() == [("reply", MARKED), ("push", MARKED)]


@pytest.mark.parametrize(
    ("status", "kind"), [(429, RetryLater), (503, ChannelError), (400, Refused)]
)
async def test_a_reply_that_is_turned_down_keeps_its_token(api, bot, status, kind):
    await bot.hears()
    api.fail_next("reply", status)
    with pytest.raises(ChannelError) as caught:
        await bot.send(message := outgoing("answer"))
    assert caught.type is kind
    await bot.send(message)
    assert bot.sent() == [("reply", "answer")]


async def test_a_pause_between_attempts_does_not_end_the_doubt(api, bot):
    await bot.hears()
    api.fail_next("reply", 500, after_effect=True)
    message = outgoing("answer")
    again = replace(message, unsure_since=time.time())
    with pytest.raises(OutcomeUnknown):
        await bot.send(message)
    api.fail_next("reply", 429)
    with pytest.raises(RetryLater):
        await bot.send(again)
    await bot.send(again)
    assert bot.sent() == [("reply", "answer"), ("push", MARKED)]


async def test_a_reply_that_cannot_be_noted_is_a_push(api, bot, monkeypatch):
    async def unreadable(key):
        raise StoreError("disk I/O error")

    await bot.hears()
    with monkeypatch.context() as patch:
        patch.setattr(bot.inlet, "recall", unreadable)
        again = await bot.lose("answer", api.SEND, arrives=True)
        with pytest.raises(ChannelError, match="disk I/O"):
            await bot.send(again)
    await bot.send(again)
    assert bot.sent() == [("push", "answer")]


async def test_a_refusal_says_why_and_a_group_that_was_left_is_unreachable(api, bot):
    api.refuse_text("forbidden")
    with pytest.raises(Refused, match=r"messages\[0\]: Invalid message"):
        await bot.send("forbidden")
    api.leave(group := api.group())
    with pytest.raises(Unreachable, match="not in this chat"):
        await bot.send("anyone?", group)
