"""The stand-ins and the scripted model, each with a history of a given length.

Each context manager gives one round of work, whose cost should not depend on that length.
"""

import asyncio
import itertools
from contextlib import asynccontextmanager

import aiohttp

from gateway.testing import Call, ModelAPI, Say
from tests.support.platforms import Discord, Telegram

WAITING_CHATS = 20


@asynccontextmanager
async def _waits_open(chats):
    waits = [asyncio.create_task(chat.sees("never", timeout=3600)) for chat in chats]
    await asyncio.sleep(0)  # Each wait takes its first look.
    try:
        yield
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.wait(waits)


async def _request(http, method, url, **options):
    async with http.request(method, url, raise_for_status=True, **options) as response:
        await response.read()


@asynccontextmanager
async def telegram(length):
    """The bot sends a message, while somebody waits in every chat."""
    async with Telegram.server() as api, aiohttp.ClientSession() as http:
        platform = Telegram(api)
        chats = [platform.dm(person) for person in range(WAITING_CHATS)]
        for chat in itertools.islice(itertools.cycle(chats), length):
            api._api_send_message({"chat_id": int(chat.id), "text": "old"})
        url, body = f"{api.url}/bot{api.token}/sendMessage", {"chat_id": chats[0].id, "text": "new"}
        async with _waits_open(chats):
            yield lambda: _request(http, "POST", url, json=body)


@asynccontextmanager
async def discord(length):
    """The bot sends a message and reads the latest ones, while somebody waits in every chat."""
    async with Discord.server() as api, aiohttp.ClientSession() as http:
        platform = Discord(api)
        chats = [platform.dm(person) for person in range(WAITING_CHATS)]
        for chat in itertools.islice(itertools.cycle(chats), length):
            api._api_create_message({"channel_id": int(chat.id), "content": "old"})
        url = f"{api.url}/channels/{chats[0].id}/messages"
        http.headers["Authorization"] = f"Bot {api.token}"

        async def send_and_read():
            await _request(http, "POST", url, json={"content": "new"})
            await _request(http, "GET", url, params={"limit": 5})

        async with _waits_open(chats):
            yield send_and_read


@asynccontextmanager
async def model(length):
    """A cue is scripted, requested and waited for."""
    async with ModelAPI() as server, aiohttp.ClientSession() as http:
        cues = (f"cue-{number:06}" for number in itertools.count())
        for cue in itertools.islice(cues, length):
            server.script(cue, Say("old"))
            server.calls.append(Call("/v1/messages", {}, {}, 0, ["Bash"], cue, [], 0, False, cue))

        async def ask():
            server.script(cue := next(cues), Say("new"))
            body = {"messages": [{"role": "user", "content": cue}], "tools": [{"name": "Bash"}]}
            request = _request(http, "POST", f"{server.url}/v1/messages", json=body)
            await asyncio.gather(server.wait_for(cue), request)

        yield ask


WORKLOADS = {"telegram": telegram, "discord": discord, "model": model}
