"""What gateway_discord.internals relies on is still in discord.py, and no other file uses it."""

import ast
import inspect
from pathlib import Path

import aiohttp
import discord
import pytest
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import HTTPClient, Route

import gateway_discord
from gateway_discord.internals import Disconnected, Http, WebSocket

DOCUMENTED = {
    "ConnectionClosed",
    "HTTPException",
    "Intents",
    "LoginFailure",
    "MessageType",
    "Permissions",
    "utils",
}
SOURCES = sorted(Path(gateway_discord.__file__).parent.glob("*.py"))


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (HTTPClient, "loop connector http_trace"),
        (HTTPClient.request, "route form"),
        (HTTPClient.static_login, "token"),
        (HTTPClient.get_from_cdn, "url"),
        (HTTPClient.close, ""),
        (Route, "method path"),
        (DiscordWebSocket.from_client, "client initial gateway resume session sequence"),
        (DiscordWebSocket.poll_event, ""),
        (DiscordWebSocket.close, "code"),
    ],
    ids=lambda value: getattr(value, "__qualname__", ""),
)
def test_what_we_call_takes_the_arguments_that_we_give(function, parameters):
    assert set(parameters.split()) <= inspect.signature(function).parameters.keys()


def test_what_we_assign_to_is_still_read():
    """An assignment to an attribute that has moved would raise nothing."""
    client = discord.Client(intents=discord.Intents.none())
    assert isinstance(client.http, HTTPClient) and hasattr(client, "loop")
    assert "MESSAGE_CREATE" in client._connection.parsers
    assert {"warn_nacl", "warn_dave"} <= set(discord.Client.__init__.__code__.co_names)
    assert Route("GET", "/channels/{channel_id}", channel_id=1).url == f"{Route.BASE}/channels/1"
    assert ReconnectWebSocket(None, resume=False).resume is False


async def test_the_wrappers_log_in_receive_raw_events_and_resume(api):
    async def next_event():
        while not (events := await socket.receive()):
            pass
        (event,) = events
        return event

    http = Http(api.url, aiohttp.TraceConfig())
    socket = WebSocket(api.gateway_url, discord.Intents.default(), ["READY", "RESUMED"])
    try:
        await http.log_in(api.token)
        assert not socket.can_resume
        await socket.open(http, resume=False)
        name, ready = await next_event()
        assert (name, ready["user"]["id"]) == ("READY", str(api.bot_id))

        await socket.close(4000)
        assert socket.can_resume
        await socket.open(http, resume=True)
        assert (await next_event())[0] == "RESUMED"

        api.gateway.invalidate_session()
        with pytest.raises(Disconnected) as caught:
            await next_event()
        assert not caught.value.resumable and not socket.can_resume
    finally:
        await socket.close(1000)
        await http.close()


@pytest.mark.parametrize(
    "source", [file for file in SOURCES if file.name != "internals.py"], ids=lambda file: file.name
)
def test_other_files_use_only_documented_names(source):
    for node in ast.walk(ast.parse(source.read_text())):
        match node:
            case ast.Import(names=names):
                assert not any(alias.name.startswith("discord.") for alias in names)
            case ast.ImportFrom(module=str(module)):
                assert module.partition(".")[0] != "discord"
            case ast.Attribute(value=ast.Name(id="discord"), attr=name):
                assert name in DOCUMENTED
            case ast.Attribute(value=owner, attr=name) if ast.unparse(owner) != "self":
                assert not name.startswith("_") or name.endswith("__"), ast.unparse(node)
