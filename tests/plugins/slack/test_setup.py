"""The manifest, doctor's findings, and an installation without the extra."""

import json
import sys

import pytest

from gateway.api import ChannelError
from gateway_slack import MANIFEST, register_channels
from tests.support.chat_inlet import outgoing, running
from tests.support.slack_bot import acknowledged, post, settings_for
from tests.support.slack_wire import SCOPE_PREFIXES

APP = json.loads(MANIFEST.read_text())
SCOPES = set(APP["oauth_config"]["scopes"]["bot"])


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_the_manifest_asks_for_the_scopes_that_are_used(
    api, channel, inlet, monkeypatch, tmp_path
):
    need, used = api._need, {"commands"}  # Without that one, the stand-in sends no command.
    monkeypatch.setattr(api, "_need", lambda scope: used.add(scope) or need(scope))
    api.scopes = set(SCOPES)
    dm = await channel.direct_chat(api.user_id)
    chats = [dm, *(api.add_chat(chat_type=kind).id for kind in ("channel", "group", "mpim"))]
    async with running(channel, inlet):
        for chat in chats:
            api.user_sends_file(chat, "a.txt", b"words", caption=f"{api.mention} in {chat}")
            message = await inlet.got(f"in {chat}")
            await channel.typing(message.chat)
            await channel.react(message.chat, message.id, "👀")
            await post(channel, message.chat, "hello")
            api.slash_command(chat, APP["features"]["slash_commands"][0]["command"])
        await acknowledged(api)
    await channel.download(message.attachments[0], tmp_path / "copy")
    await channel.send(dm, outgoing(file=tmp_path / "copy"))
    assert api.rejected == []
    assert used | {"files:read"} == SCOPES  # A download is no method, so it is not noted.
    events = APP["settings"]["event_subscriptions"]["bot_events"]
    assert set(events) == {f"message.{prefix}" for prefix in SCOPE_PREFIXES.values()}


async def test_doctor_names_the_bot_and_missing_scopes_and_opens_no_socket(api, channel):
    api.scopes = set(SCOPES)
    [fine] = await channel.check()
    assert fine.level == "ok" and "@gateway in Workspace" in fine.text
    for scope, level in (("files:read", "warning"), ("chat:write", "error")):
        api.scopes.remove(scope)
        _, finding = await channel.check()
        assert finding.level == level and scope in finding.text and str(MANIFEST) in finding.fix
    api.outage(600)
    [away] = await channel.check()
    assert away.level == "error" and "no answer from Slack" in away.text
    assert api.socket.opened == 0


def test_swapped_tokens_are_told_apart_and_not_shown(api):
    with pytest.raises(ValueError, match=r"(?s)xoxb-.*xapp-") as raised:
        settings_for(api, token=api.app_token, app_token=api.token)
    assert "stand-in" not in str(raised.value)


def test_without_the_library_the_error_says_how_to_get_it(api, monkeypatch):
    monkeypatch.setitem(sys.modules, "slack_sdk", None)
    [slack] = register_channels()
    with pytest.raises(ChannelError, match=r"pip install 'coding-agent-gateway\[slack"):
        slack.create(settings_for(api))
