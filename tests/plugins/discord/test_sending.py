import subprocess
import sys
import time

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
from gateway_discord.channel import DiscordChannel
from gateway_discord.settings import DiscordSettings
from tests.support.chat_inlet import RecordingInlet, outgoing, running
from tests.support.discord_api import DiscordAPI

THREAD = 1_100_000_000_000_000_777


@pytest.fixture
def chat(api) -> str:
    return str(api.group())


async def test_nobody_is_pinged(api, channel, chat):
    asked = api.user_says(api.group(), "hi")
    await channel.send(chat, outgoing("@everyone <@1> <@&2>", reply_to=str(asked.id), silent=True))
    (shown,) = api.messages(api.group(), from_bot=True)
    assert (shown.pinged, shown.reply_to, shown.silent) == (frozenset(), asked.id, True)


async def test_an_archived_thread_is_reopened_for_changes(api, channel):
    api.user_says(api.group(), "hi", thread_id=THREAD)
    chat, buttons = str(THREAD), ((Button("Stop", "/stop"),),)
    sent = await channel.send(chat, outgoing("working", buttons=buttons, reply_to="404"))
    api.chats[THREAD].archived = True
    await channel.edit(chat, sent, Part("done"), ())
    await channel.react(chat, sent, "✅")
    (shown,) = api.messages(THREAD, from_bot=True)
    assert (shown.text, shown.buttons, shown.reactions) == ("done", (), ("✅",))
    for _ in range(2):
        await channel.delete(chat, sent)
    assert api.messages(THREAD, from_bot=True) == []
    await channel.typing(chat)
    assert api.is_typing(THREAD)


async def test_a_repeat_is_dropped_by_its_nonce(api, channel, chat):
    api.drop_next(api.SEND, after_effect=True)
    with pytest.raises(OutcomeUnknown):
        await channel.send(chat, outgoing("once", key="k" * 60))
    await channel.send(chat, outgoing("once", key="k" * 60, unsure_since=time.time()))
    assert [message.text for message in api.messages(api.group())] == ["once"]


async def test_a_repeat_too_late_for_its_nonce_is_marked(api, channel, chat):
    part = channel.render("x" * 5000)[0]
    await channel.send(chat, outgoing(part, unsure_since=time.time() - 600))
    assert api.messages(api.group())[0].text == f"{part.text}\n-# (possibly a repeat)"


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, Refused), (403, Unreachable), (429, RetryLater), (502, OutcomeUnknown)],
)
async def test_failures_are_raised_at_once(api, channel, chat, status, kind):
    api.fail_next(api.SEND, status, retry_after=7)
    with pytest.raises(kind) as caught:
        await channel.send(chat, outgoing("hi"))
    assert kind is not RetryLater or caught.value.seconds == 7
    await channel.send(chat, outgoing("again"))
    assert [message.text for message in api.messages(api.group())] == ["again"]


async def test_a_failed_login_is_not_a_send_of_unknown_outcome(api, channel, chat):
    api.fail_next("getCurrentUser", 502)
    with pytest.raises(ChannelError) as caught:
        await channel.send(chat, outgoing("hi"))
    assert caught.type is ChannelError
    assert await channel.send(chat, outgoing("hi"))


async def test_a_missing_permission_is_explained(api, channel, chat):
    api.block(api.group())
    with pytest.raises(Unreachable, match="Send Messages"):
        await channel.send(chat, outgoing("hi"))
    api.permissions = str(int(api.permissions) & ~(1 << 15))
    ok, warning = await channel.check()
    assert f"client_id={api.bot_id}" in ok.text and warning.text.endswith("lacks: Attach Files.")


async def test_files(api, channel, chat, tmp_path):
    path = tmp_path / "résumé 1.txt"
    path.write_bytes(b"data")
    await channel.send(chat, outgoing(file=path))
    (file,) = api.messages(api.group())[0].attachments
    assert (file.name, file.data) == (path.name, b"data")
    with pytest.raises(Refused, match="absent"):
        await channel.send(chat, outgoing(file=tmp_path / "absent"))


async def test_two_bots_in_one_process(api, channel, inlet, settings):
    async with DiscordAPI("another.bots.token") as other:
        table = {"token": other.token, "api_url": other.url, "gateway_url": other.gateway_url}
        second = DiscordChannel(DiscordSettings(type="discord", **table))
        second_inlet = RecordingInlet(settings)
        async with running(channel, inlet), running(second, second_inlet):
            api.user_says(api.dm(), "first")
            other.user_says(other.dm(), "second")
            await inlet.got("first")
            await second_inlet.got("second")
        await second.close()
    assert (inlet.texts, second_inlet.texts) == (["first"], ["second"])


def test_settings():
    settings = DiscordSettings(type="d", token=" Bot a.b.c\n", allow_roles=[5], allow_users=[1])
    assert settings.token.get_secret_value() == "a.b.c"
    assert settings.allows("2", ("4", "5")) and settings.allows("1", ())
    assert not settings.allows("5", ("1",))
    with pytest.raises(ValidationError, match="three parts") as caught:
        DiscordSettings(type="d", token="hunter2")
    assert "hunter2" not in str(caught.value)


def test_registering_imports_nothing_heavy():
    script = """if True:
        import sys, gateway_discord
        (kind,) = gateway_discord.register_channels()
        assert not {"discord", "aiohttp", "markdown_it"} & set(sys.modules)
        kind.create(kind.settings(type="discord", token="a.b.c"))
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
