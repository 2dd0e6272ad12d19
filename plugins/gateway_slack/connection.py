"""One Socket Mode connection. The library speaks the protocol; reconnecting is left to us."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse

from gateway.api import ChannelError, HttpClient
from gateway_slack.client import Client, Json

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 15
_CLOSE_TIMEOUT = 0.5
_CHECK_EVERY = 1.0  # The library reports no broken connection by itself.
_MAX_WAITING = 100


class Connection(SocketModeClient):
    def __init__(self, client: Client) -> None:
        library_log = log.getChild("library")
        library_log.setLevel(logging.ERROR)
        super().__init__(client.app_token, library_log, client.web, auto_reconnect_enabled=False)
        self.proxy = None  # See `Client.web`.
        self._frames: asyncio.Queue[Json] = asyncio.Queue(_MAX_WAITING)

    async def enqueue_message(self, message: str) -> None:
        """The library's own queue has no bound, and its listeners run in tasks with no owner."""
        await self._frames.put(json.loads(message))

    async def envelopes(self, heard: Callable[[], None]) -> AsyncIterator[Json]:
        """They end when Slack asks for a new connection. A broken one raises `ChannelError`."""
        while not self._frames.empty() or await self.is_connected():
            heard()
            try:
                frame = await asyncio.wait_for(self._frames.get(), _CHECK_EVERY)
            except TimeoutError:
                continue
            if frame.get("type") == "disconnect":
                return
            if "envelope_id" in frame:
                yield frame
        raise ChannelError("the connection to Slack was lost")

    async def acknowledge(self, envelope: Json, payload: Json | None = None) -> None:
        """If this is lost, Slack sends the envelope again, and the gateway drops the repeat."""
        with suppress(ConnectionError):
            await self.send_socket_mode_response(
                SocketModeResponse(envelope["envelope_id"], payload)
            )


@asynccontextmanager
async def connected(client: Client) -> AsyncIterator[Connection]:
    url, connection = await client.socket_url(), Connection(client)
    try:
        await connection.aiohttp_client_session.close()
        connection.aiohttp_client_session = HttpClient("Slack").session
        connection.wss_uri = url
        try:
            await asyncio.wait_for(connection.connect(), _CONNECT_TIMEOUT)
        except TimeoutError:
            raise ChannelError("Slack's socket could not be opened") from None
        yield connection
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(connection.disconnect(), _CLOSE_TIMEOUT)
        await connection.close()
