"""Channels follow the proxy variables, and agents keep the gateway's tools away from a proxy."""

import asyncio

import pytest

from gateway.testing import Say, Tool, eventually
from gateway_discord.channel import DiscordChannel
from gateway_discord.settings import DiscordSettings
from gateway_telegram.channel import TelegramChannel
from gateway_telegram.settings import TelegramSettings
from tests.agents import use_codex
from tests.cli.helpers import use_telegram
from tests.support.chat_inlet import RecordingInlet, outgoing, running
from tests.support.discord_api import DiscordAPI
from tests.support.proxy import Proxy, use_variables
from tests.support.telegram_api import TelegramAPI


def channel_of(api):
    table = {"token": api.token, "allow_users": [api.user_id], "api_url": api.url}
    if isinstance(api, TelegramAPI):
        settings = TelegramSettings(type="telegram", **table)
        return TelegramChannel(settings), RecordingInlet(settings)
    settings = DiscordSettings(type="discord", gateway_url=api.gateway_url, **table)
    return DiscordChannel(settings), RecordingInlet(settings)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("server", [TelegramAPI, DiscordAPI])
async def test_every_connection_of_a_channel_takes_the_proxy(server, scheme, monkeypatch, tmp_path):
    loop, ports = asyncio.get_running_loop(), []
    connect = loop.sock_connect
    monkeypatch.setattr(loop, "sock_connect", lambda s, to: ports.append(to[1]) or connect(s, to))
    async with server() as api, Proxy(api.url) as proxy:
        use_variables(monkeypatch, ALL_PROXY=f"{scheme}://{proxy.address}")
        channel, inlet = channel_of(api)
        try:
            async with running(channel, inlet):
                api.user_sends_file(api.dm(), "a.txt", b"words", caption="look")
                [file] = (await inlet.got("look")).attachments
                await channel.download(file, tmp_path / "copy")
                await channel.send(str(api.dm()), outgoing("hello"))
        finally:
            await channel.close()
    assert (tmp_path / "copy").read_bytes() == b"words"
    # Only the proxy itself has connected to the platform.
    assert 0 < sum(f":{port}/" in f"{api.url}/" for port in ports) <= len(proxy.requests)


async def test_a_proxy_that_refuses_is_named_without_its_password(gateway):
    async with TelegramAPI() as api, Proxy(api.url, login="me:right") as proxy:
        use_telegram(gateway, api)
        gateway.agent["command"] = ["absent"]
        gateway.env["ALL_PROXY"] = f"socks5://me:wrong-password@{proxy.address}"
        await gateway.start(wait=False)
        await eventually(lambda: "ALL_PROXY" in gateway.log, "the log to name the variable")
        status, doctor = await asyncio.gather(gateway.cli("status"), gateway.cli("doctor"))
    for said in (gateway.log, status.stdout, doctor.stdout):
        assert "the proxy in ALL_PROXY" in said and "wrong-password" not in said


async def test_an_agent_calls_the_gateways_tools_past_the_proxy(gateway, model, chat):
    use_codex(gateway)
    model.script("news", Tool("mcp__gateway.reply", {"text": "early news"}), Say("done"))
    async with Proxy(model.url) as proxy:
        # Codex's own file of variables, of which the gateway knows nothing.
        lines = (f"{name}=http://{proxy.address}\n" for name in ("HTTP_PROXY", "HTTPS_PROXY"))
        (gateway.home / ".codex" / ".env").write_text("".join(lines))
        del gateway.env["HTTP_PROXY"], gateway.env["HTTPS_PROXY"]
        gateway.env["NO_PROXY"] = ".corp.example"
        await gateway.start()
        chat.say("news")
        await chat.sees("done")
    assert [line for line in proxy.requests if "127.0.0.1" in line] == []
    await chat.sees("early news")
