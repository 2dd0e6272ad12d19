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
        self.was_asked_to_leave = False
        self._frames: asyncio.Queue[Json] = asyncio.Queue(_MAX_WAITING)

    async def enqueue_message(self, message: str) -> None:
        """The library's own queue has no bound, and its listeners run in tasks with no owner."""
        await self._frames.put(json.loads(message))

    async def envelopes(self, heard: Callable[[], None]) -> AsyncIterator[Json]:
        """They end when the connection breaks, or Slack asks for a new one."""
        while not self._frames.empty() or await self.is_connected():
            heard()
            try:
                async with asyncio.timeout(_CHECK_EVERY):  # `wait_for` can swallow a cancellation.
                    frame = await self._frames.get()
            except TimeoutError:
                continue
            if frame.get("type") == "disconnect":
                self.was_asked_to_leave = True
                return
            if "envelope_id" in frame:
                yield frame

    async def acknowledge(self, envelope: Json, payload: Json | None = None) -> None:
        """If this is lost, Slack sends the envelope again, and the gateway drops the repeat."""
        with suppress(ConnectionError):
            await self.send_socket_mode_response(
                SocketModeResponse(envelope["envelope_id"], payload)
            )

    async def close(self) -> None:
        """The library's own waits long for Slack's answer, and releases nothing if cancelled."""
        self.closed = True
        tasks = self.message_processor, self.message_receiver, self.current_session_monitor
        for task in filter(None, tasks):
            task.cancel()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_TIMEOUT):
                    await self.disconnect()
        finally:
            await self.aiohttp_client_session.close()
            await self.disconnect()  # If it was cut short. With no session, it waits for nothing.


@asynccontextmanager
async def connected(client: Client) -> AsyncIterator[Connection]:
    url, connection = await client.socket_url(), Connection(client)
    try:
        await connection.aiohttp_client_session.close()
        connection.aiohttp_client_session = HttpClient("Slack").session
        connection.wss_uri = url
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                await connection.connect()
        except TimeoutError:
            raise ChannelError("Slack's socket could not be opened") from None
        yield connection
    finally:
        await connection.close()
