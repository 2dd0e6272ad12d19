"""All that this plugin uses of discord.py beyond its documented interface.

The documented way in is `Client`, which does not fit a gateway:

- `Client.connect` backs off for up to a quarter of an hour, caches every server that the bot is in,
  and forgets at each crash how often it has identified.
- The API's address is one for the whole process, and each of our channels has its own.

So we take the two layers beneath it: the HTTP client, for its rate limit buckets, and the
WebSocket, for heartbeats, compression and resuming. pyproject.toml holds the library to one minor
version, and tests/plugins/discord/test_internals.py fails when something used here moves.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.http import HTTPClient, Route
from yarl import URL

from gateway.api import http_connector

Event = tuple[str, dict[str, Any]]  #: Its name, and its data as it is on the wire.

# Otherwise every start warns that voice calls are not supported.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class Http:
    """The library's HTTP client, with a base URL of its own. It raises the library's errors."""

    def __init__(self, base_url: str, trace: aiohttp.TraceConfig) -> None:
        self._client = _RebasedClient(base_url, trace)

    async def log_in(self, token: str) -> None:
        await self._client.static_login(token)

    async def request(
        self, method: str, path: str, fields: Mapping[str, str], **options: Any
    ) -> Any:
        """`fields` fill the path. `options` are `params`, and `json` or `form`."""
        return await self._client.request(Route(method, path, **fields), **options)

    async def download(self, url: str) -> bytes:
        return await self._client.get_from_cdn(url)

    async def close(self) -> None:
        await self._client.close()


class _RebasedClient(HTTPClient):
    """A subclass, since `static_login` makes its own request and must go to our base URL too."""

    def __init__(self, base_url: str, trace: aiohttp.TraceConfig) -> None:
        super().__init__(asyncio.get_running_loop(), connector=http_connector(), http_trace=trace)
        self._base_url = base_url.rstrip("/")

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._base_url + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)


class Disconnected(Exception):
    """The WebSocket has closed, and may be opened again."""

    def __init__(self, *, resumable: bool) -> None:
        super().__init__("Discord closed the connection")
        self.resumable = resumable


class WebSocket:
    """Discord's events, unparsed, over one connection after another.

    `open` and `receive` raise `Disconnected`, or `discord.ConnectionClosed` if it is for good.
    """

    def __init__(self, url: str, intents: discord.Intents, events: Iterable[str]) -> None:
        self._url = URL(url)
        self._received: list[Event] = []
        self._socket: DiscordWebSocket | None = None
        # The library's socket reads its settings from a client, which is never started.
        self._client = discord.Client(intents=intents, max_messages=None)
        self._client.loop = asyncio.get_running_loop()
        # The library's own parsers would fill its caches.
        self._client._connection.parsers = {name: partial(self._collect, name) for name in events}

    @property
    def can_resume(self) -> bool:
        return bool(self._socket and self._socket.session_id)

    async def open(self, http: Http, *, resume: bool) -> None:
        """Connect, and send RESUME for the last connection, or else IDENTIFY."""
        self._client.http = http._client
        last = self._socket if resume else None
        with _as_disconnected():
            self._socket = await DiscordWebSocket.from_client(
                self._client,
                initial=True,
                gateway=last.gateway if last else self._url,
                resume=last is not None,
                session=last.session_id if last else None,
                sequence=last.sequence if last else None,
            )

    async def receive(self) -> list[Event]:
        """Wait a minute at most for the next frame. One such as a heartbeat holds no event."""
        assert self._socket, "the socket was never opened"
        with _as_disconnected():
            await self._socket.poll_event()
        events, self._received = self._received, []
        return events

    async def close(self, code: int) -> None:
        if self._socket:
            await self._socket.close(code)

    def _collect(self, name: str, data: dict[str, Any]) -> None:
        self._received.append((name, data))


@contextmanager
def _as_disconnected() -> Iterator[None]:
    try:
        yield
    except ReconnectWebSocket as request:
        raise Disconnected(resumable=request.resume) from None
