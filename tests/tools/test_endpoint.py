"""The gateway's tools over HTTP, with the `mcp` package as the agent's client."""

import asyncio
import contextlib
import json
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest

from gateway.testing import eventually
from gateway.tools import listener
from gateway.tools.calls import Answer

BARE_AGENT = [sys.executable, str(Path(__file__).with_name("bare_agent.py"))]
PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


@pytest.fixture(autouse=True)
def bare_agent(gateway):
    gateway.agent |= {"backend": "acp", "command": BARE_AGENT}


async def server_of(chat, *, other_than=None):
    """The URL and the Authorization header that a chat's agent has."""

    def told():
        servers = (m.text.split(" ", 2) for m in chat.messages if not m.silent)
        return next((s[1:] for s in servers if s[0] == "server" and s[1] != other_than), None)

    chat.say("Which server do you have?")
    return await chat.until(told, "the agent's MCP server")


@contextlib.asynccontextmanager
async def client(url, authorization):
    # These take half a second, which every worker would spend on collecting.
    import httpx2
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": authorization}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as streams,
        ClientSession(*streams) as session,
    ):
        await session.initialize()
        yield session


async def status(url, authorization, body=PING, method="POST"):
    headers = {"Authorization": authorization} if authorization else {}
    async with aiohttp.request(method, url, data=body, headers=headers) as response:
        return response.status


async def test_each_session_has_its_own_token_which_survives_a_restart(gateway, chat):
    other_chat = gateway.chat("2")
    await gateway.start()
    url, token = await server_of(chat)
    other_url, other_token = await server_of(other_chat)
    assert urlsplit(url).hostname == "127.0.0.1"
    assert not any(token.split()[1] in " ".join(p.cmdline()) for p in gateway.processes())

    async with client(url, token) as session:
        assert "reply" in [tool.name for tool in (await session.list_tools()).tools]
        wrong = await session.call_tool("reply", {"words": "?"})
        assert wrong.is_error and "words" in wrong.content[0].text
        await session.call_tool("reply", {"text": "before the restart"})
        await chat.sees("before the restart")

        await gateway.kill()
        with pytest.raises(aiohttp.ClientConnectionError):
            await status(url, token)
        await gateway.start()

        await session.call_tool("reply", {"text": "after the restart"})
        await chat.sees("after the restart")
    assert not any("restart" in message.text for message in other_chat.messages)

    assert await status(other_url, other_token) == 200
    for refused in (other_token, "", "Bearer ", "Bearer é", f"{token}x"):
        assert await status(url, refused) == 401
    assert await status(f"{url[:-10]}0123456789", token) == 401
    for body in (b"", b"[]", b"\xff{", b"[" * 100_000):
        assert await status(url, token, body) == 400
    assert await status(url, token, b'{"method": "notifications/initialized"}') == 202
    assert await status(url, token, None, "GET") == 405

    agent = await gateway.session(chat=chat.id, state="idle")
    psutil.Process(agent["pid"]).kill()

    async def void():
        return await status(url, token) == 401

    await eventually(void, "the token to end with its agent")


async def test_a_call_over_http_waits_for_its_approval(gateway, chat):
    await gateway.start()
    arguments = {"op": "start", "name": "maker", "program": "touch", "args": ["made"]}
    async with client(*await server_of(chat)) as session, asyncio.TaskGroup() as group:
        call = group.create_task(session.call_tool("service", arguments))
        await chat.press(await chat.offered("Deny"), "Deny")
    assert call.result().is_error and "did not allow" in call.result().content[0].text
    assert not (gateway.workspace / "made").exists()


async def test_when_the_port_is_taken_the_agent_is_restarted_with_another(gateway, chat):
    await gateway.start()
    url, _ = await server_of(chat)
    await gateway.kill()
    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        await gateway.start()
        assert await status(*await server_of(chat, other_than=url)) == 200


@pytest.mark.parametrize(("code", "outcome"), [(200, "result"), (401, "error")])
async def test_a_call_that_waits_is_sent_blanks_meanwhile(monkeypatch, code, outcome):
    monkeypatch.setattr(listener, "_KEEP_ALIVE_EVERY", 0.01)
    decided = asyncio.Event()

    async def answer(call):
        await decided.wait()
        return Answer(key=call.key, status=code, text='{"id": 1, "result": {}}')

    server = listener.Listener(answer)
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(20):
        stack.push_async_callback(server.close)
        await server.serve(bound := listener.bind(0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}/mcp/0123456789"
        async with aiohttp.request("POST", url, data=PING) as response:
            assert await response.content.readexactly(2) == b"  "
            decided.set()
            reply = json.loads(await response.read())
    assert reply["id"] == 1 and outcome in reply
