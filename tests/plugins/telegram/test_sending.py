import asyncio
import logging
import subprocess
import sys
import traceback

import pytest
from pydantic import ValidationError

from gateway.api import (
    Button,
    ChannelError,
    OutcomeUnknown,
    Part,
    Refused,
    RetryLater,
    Unreachable,
)
from gateway_telegram.channel import TelegramChannel
from gateway_telegram.settings import TelegramSettings
from tests.support.chat_inlet import outgoing


@pytest.fixture
def chat(api) -> str:
    return str(api.dm())


async def test_send_edit_and_delete(api, channel, chat):
    buttons = ((Button("Stop", "/stop"),),)
    (part,) = channel.render("**hi** `x`")
    sent = await channel.send(chat, outgoing(part, buttons=buttons, silent=True, reply_to="404"))
    (shown,) = api.messages(api.dm())
    assert (shown.spans("bold"), shown.spans("code"), shown.silent) == (["hi"], ["x"], True)
    assert shown.buttons[0].data == "/stop"

    for _ in range(2):
        await channel.edit(chat, sent, Part("done"), ())
    assert [(m.text, m.buttons) for m in api.messages(api.dm())] == [("done", ())]
    for _ in range(2):
        await channel.delete(chat, sent)
    assert api.messages(api.dm()) == []


async def test_a_full_part_has_room_for_the_repeat_mark(api, channel, chat):
    part = channel.render("x" * 9000)[0]
    await channel.send(chat, outgoing(part, unsure_since=1.0))
    assert api.messages(api.dm())[0].text == f"{part.text}\n\n(possibly a repeat)"


async def test_refused_formatting_still_delivers_the_words(api, channel, chat):
    link = {"type": "text_link", "offset": 0, "length": 4, "url": "http://nodot/x"}
    await channel.send(chat, outgoing(Part("docs", [link])))
    assert api.messages(api.dm())[0].text == "docs\nhttp://nodot/x"


async def test_formatting_is_suspected_whatever_the_refusal_says(api, channel, chat):
    api.fail_next(api.SEND, 400)
    await channel.send(chat, outgoing(channel.render("**hi**")[0]))
    assert [(m.text, m.spans("bold")) for m in api.messages(api.dm())] == [("hi", [])]


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, Refused),
        (403, Unreachable),
        (413, Refused),
        (429, RetryLater),
        (502, OutcomeUnknown),
        (503, ChannelError),
    ],
)
async def test_failures_are_told_apart(api, channel, chat, status, kind):
    api.fail_next(api.SEND, status, retry_after=7)
    with pytest.raises(ChannelError) as caught:
        await channel.send(chat, outgoing("hi"))
    assert caught.type is kind and len(api.calls) == 1
    assert kind is not RetryLater or caught.value.seconds == 7


async def test_a_send_that_never_connected_had_no_effect(api, channel, chat):
    await api._runner.sites.pop().stop()
    with pytest.raises(ChannelError) as caught:
        await channel.send(chat, outgoing("hi"))
    assert caught.type is ChannelError


async def test_the_token_is_in_no_error_and_no_log(api, settings, chat, caplog):
    caplog.set_level(logging.DEBUG)
    channel = TelegramChannel(settings)
    api.drop_next(api.SEND)
    api.fail_next(api.SEND, 400, description=f"no route to /bot{api.token}/sendMessage")
    for kind in (OutcomeUnknown, Refused):
        with pytest.raises(kind) as caught:
            await channel.send(chat, outgoing("hi"))
        assert api.token not in "".join(traceback.format_exception(caught.value))
    await channel.close()
    assert "sendMessage" in caplog.text and api.token not in caplog.text


async def test_hung_sends_block_no_other(api, channel):
    api.delay_next(api.SEND, 60, times=120)
    sends = [channel.send(str(api.dm(n)), outgoing("hi")) for n in range(1, 122)]
    tasks = [asyncio.create_task(send) for send in sends]
    done, hung = await asyncio.wait(tasks, timeout=15, return_when=asyncio.FIRST_COMPLETED)
    for task in hung:
        task.cancel()
    await asyncio.wait(hung)
    assert [task.result() for task in done] == ["2"]


async def test_two_bots_in_one_process(api, channel, chat):
    other = api.add_token()
    second = TelegramChannel(TelegramSettings(type="telegram", token=other.token, api_url=api.url))
    await second.send(str(other.dm()), outgoing("second"))
    await channel.send(chat, outgoing("first"))
    await second.close()
    assert [[m.text for m in bot.messages(1001)] for bot in (api, other)] == [["first"], ["second"]]


async def test_files(api, channel, chat, tmp_path):
    for name in ("plot.png", "résumé 1.txt", "tall.png"):
        (tmp_path / name).write_bytes(name.encode())
        if name == "tall.png":
            api.fail_next("sendPhoto", 400, description="Bad Request: PHOTO_INVALID_DIMENSIONS")
        await channel.send(chat, outgoing(file=tmp_path / name))
    files = [message.attachments[0] for message in api.messages(api.dm())]
    assert [file.kind for file in files] == ["photo", "document", "document"]
    assert all(file.data.decode() == file.name for file in files)

    (tmp_path / "empty").touch()
    for name in ("empty", "absent"):
        with pytest.raises(Refused, match=name):
            await channel.send(chat, outgoing(file=tmp_path / name))


async def test_reactions(api, channel, chat):
    message = str(api.user_says(api.dm(), "hi").id)
    await channel.react(chat, message, "❤️")
    assert api.messages(api.dm())[0].reactions == ("❤",)
    with pytest.raises(Refused, match="👍"):
        await channel.react(chat, message, "✅")
    assert api.rejected == []


async def test_topics_share_their_groups_flood_limits(channel):
    assert channel.rates("-100_7") == channel.rates("-100_8")
    assert set(channel.rates("1")) & set(channel.rates("2")) == {channel.rates("1")[0]}


def test_a_token_is_trimmed_and_a_malformed_one_is_not_echoed():
    assert TelegramSettings(type="t", token=" 1:a\n").token.get_secret_value() == "1:a"
    with pytest.raises(ValidationError, match="BotFather") as caught:
        TelegramSettings(type="t", token="hunter2")
    assert "hunter2" not in str(caught.value)


def test_only_what_is_needed_is_imported():
    script = """if True:
        import sys, gateway_telegram
        (kind,) = gateway_telegram.register_channels()
        assert not {"telegram", "aiohttp", "markdown_it"} & set(sys.modules)
        kind.create(kind.settings(type="telegram", token="1:a"))
        assert not {"telegram.ext", "httpcore", "cryptography", "rich"} & set(sys.modules)
        import rich  # It was hidden only from the library.
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.parametrize(("options", "offered"), [({}, True), ({"drafts": False}, False)])
def test_drafts_can_be_switched_off(channel: TelegramChannel, offered: bool) -> None:
    assert bool(channel.draft_rates("1001")) is offered


def test_the_topics_of_a_private_chat_share_its_limit_for_drafts(channel: TelegramChannel) -> None:
    assert channel.draft_rates("1001_7") == channel.draft_rates("1001")
