"""Posts, uploads, edits, statuses and reactions, and their failures."""

import asyncio
import time
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.api import (
    POSSIBLE_REPEAT,
    Button,
    ChannelError,
    OutcomeUnknown,
    Part,
    Refused,
    RetryLater,
    Unreachable,
)
from gateway.channels.rate_limiter import RateLimiter
from gateway_slack import outbound
from gateway_slack.channel import SlackChannel
from tests.support.chat_inlet import outgoing, running
from tests.support.slack_bot import calls, post, settings_for, until

COMPLETE = "files.completeUploadExternal"


@pytest.fixture(params=["flat", "thread"])
def chat(request, api):
    topic = api.user_says(api.group(), "topic")
    return f"{api.group()}_{topic.id}" if request.param == "thread" else api.group()


@pytest.fixture
async def restarted(api):
    channel = SlackChannel(settings_for(api))
    yield channel
    await channel.close()


def shown(api, chat):
    channel, _, thread = chat.partition("_")
    return [m for m in api.messages(channel, from_bot=True) if m.thread_id == (thread or None)]


async def unsure(api, channel, chat, message, method, *, arrives):
    """Lose the answer to a call, and return the message for the next attempt."""
    since = time.time()
    api.drop_next(method, after_effect=arrives)
    with pytest.raises(OutcomeUnknown):
        await channel.send(chat, message)
    return replace(message, unsure_since=since)


async def test_a_post_that_arrived_is_found_after_a_restart(api, channel, restarted, chat):
    api.page_size = 1
    await post(channel, chat, "same")
    again = await unsure(api, channel, chat, outgoing("same"), api.SEND, arrives=True)
    await post(channel, chat, "same")
    assert await restarted.send(chat, again) == shown(api, chat)[1].id
    assert [message.text for message in shown(api, chat)] == ["same"] * 3


@pytest.mark.parametrize("refused", [False, True])
async def test_a_post_that_is_not_found_is_repeated_with_a_mark(api, channel, chat, refused):
    again = await unsure(api, channel, chat, outgoing("news"), api.SEND, arrives=refused)
    api.fail_next("*")
    with pytest.raises(ChannelError):  # History may answer next time.
        await channel.send(chat, again)
    if refused:
        api.scopes.remove("channels:history")
    await channel.send(chat, again)
    assert [m.text for m in shown(api, chat)] == ["news"] * refused + [f"news\n{POSSIBLE_REPEAT}"]


async def test_an_upload_is_looked_for_and_else_marked(api, channel, restarted, chat, tmp_path):
    async def texts(count):
        await until(api, lambda: len(shown(api, chat)) >= count, "the file")
        return [message.text for message in shown(api, chat)]

    (file := tmp_path / "a.txt").write_text("words")
    again = await unsure(api, channel, chat, outgoing(file=file), COMPLETE, arrives=True)
    assert await texts(1) == [""]
    assert [await channel.send(chat, again)] == [*api.files]
    await restarted.send(chat, again)  # The file's id is gone, and a file has no metadata.
    assert await texts(2) == ["", POSSIBLE_REPEAT]
    lost = await unsure(api, channel, chat, outgoing(file=file), COMPLETE, arrives=False)
    await channel.send(chat, lost)
    assert await texts(3) == ["", POSSIBLE_REPEAT, POSSIBLE_REPEAT]
    assert {message.attachments[0].data for message in shown(api, chat)} == {b"words"}


async def test_each_failure_has_the_error_that_says_what_to_do_next(api, channel):
    errors = {400: Refused, 403: Unreachable, 429: RetryLater, 500: OutcomeUnknown}
    for status, expected in (errors | {503: ChannelError}).items():
        api.fail_next(api.SEND, status, retry_after=7)
        with pytest.raises(expected) as raised:
            await post(channel, api.dm(), "hello")
        assert status != 429 or raised.value.seconds == 7
        assert status != 503 or raised.type is ChannelError
    assert len(api.calls) == 5
    api.remove_bot(api.group())
    with pytest.raises(Unreachable, match="invite it"):
        await post(channel, api.group(), "hello")


async def test_a_firewall_that_turns_a_post_away_does_not_cost_the_message(api):
    async def forbid(request):
        return web.Response(status=403, text="<p>Blocked</p>", content_type="text/html")

    async with RawTestServer(forbid) as firewall:
        channel = SlackChannel(settings_for(api, api_url=str(firewall.make_url("/api"))))
        with pytest.raises(ChannelError, match="403") as raised:
            await post(channel, api.dm(), "hello")
        await channel.close()
    assert raised.type is ChannelError


async def test_an_edit_replaces_text_and_buttons_and_a_deletion_may_be_repeated(api, channel):
    rows = ((Button("x" * 100, "/a"), Button("B", "/b")), (), (Button("C", "/c"),))
    ts = await post(channel, api.dm(), "before", buttons=rows)
    assert [button.data for button in api.message(api.dm(), ts).buttons] == ["/a", "/b", "/c"]
    for text in ("word " * 1900 + "end", "# Heading\n" * 60 + "end"):
        await channel.edit(api.dm(), ts, channel.render(text)[0], ())
        message = api.message(api.dm(), ts)
        assert len(message.text) > 500 and message.text.endswith("end") and not message.buttons
    for _ in range(2):
        await channel.delete(api.dm(), ts)
    assert api.messages(api.dm()) == []


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_only_a_thread_has_a_status_and_it_is_cleared(api, channel, chat):
    await channel.typing(chat)
    assert api.is_typing(api.group()) == ("_" in chat)
    await channel.clear_typing(chat)
    assert not api.is_typing(api.group())


async def test_a_reaction_goes_by_its_name_and_an_unknown_one_lists_the_others(api, channel):
    ts = api.user_says(api.dm(), "hello").id
    for emoji in ("👍", "❤️", "👍"):
        await channel.react(api.dm(), ts, emoji)
    with pytest.raises(Refused, match="👀"):
        await channel.react(api.dm(), ts, "🦆")
    assert api.message(api.dm(), ts).reactions == ("+1", "heart")


async def test_edits_in_many_chats_stay_within_the_limit_of_the_workspace(api, channel):
    """Both sides run at 60 times their speed. A slow machine only makes the calls rarer."""
    limiter, chats = RateLimiter(), [api.add_chat().id for _ in range(6)]
    posts = {chat: await post(channel, chat, "0") for chat in chats}
    api.flood_control, api.rate_limits[api.EDIT] = True, (50, 1.0)

    async def keep_editing(chat):
        rates = [replace(rate, seconds=rate.seconds / 60) for rate in channel.rates(chat)]
        for number in range(10):
            async with limiter.call(chat, rates):
                await channel.edit(chat, posts[chat], Part(str(number)), ())

    await asyncio.gather(*map(keep_editing, chats))
    assert [call.error for call in calls(api, api.EDIT)] == [None] * 60
    assert channel.rates(f"{chats[0]}_1.000001") == channel.rates(chats[0])


async def test_small_print_says_what_the_gateways_words_mean_here(api, channel, inlet):
    dm, deny = api.dm(), ((Button("Deny", "/answer a b deny"),),)
    async with running(channel, inlet):
        topic = await post(channel, dm, "/stop ends it, or `/queue TEXT`. See /etc.")
        await post(
            channel, dm, "Open /stop/now, a/stop or /stop.html\n```\ncurl /stop\n```", buttons=deny
        )
        await post(channel, f"{dm}_{topic}", "Run it?", buttons=deny)
    commands, neither, card = (message.text for message in api.messages(dm))
    assert commands.startswith("/stop ends it") and commands.endswith(
        "In Slack, type !stop, !queue."
    )
    assert neither.endswith("```") and card.endswith("next message in this thread is the reply.")


def test_a_run_of_backticks_is_not_searched_once_for_each_length():
    assert not outbound._CODE_OR_ENTITY.search("`" * 100)
