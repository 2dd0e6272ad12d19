"""The WebSocket to Discord, kept open: discord.py speaks the protocol, and we decide when to dial.

`Client.connect` would back off for up to a quarter of an hour, cache every server that the bot is
in, and forget at each crash how often it has identified.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from gateway.api import ChannelError, Inlet, RetryLater
from gateway_discord.rest import WRONG_TOKEN, Json, Rest, WrongToken, translated

NO_INTENT = "The bot may not read messages: its Message Content Intent is off."
NO_INTENT_FIX = "Switch it on at https://discord.com/developers/applications, on the Bot page."

_INTENTS = discord.Intents(guilds=True, messages=True, message_content=True)
_EVENTS = (
    *("READY", "RESUMED", "GUILD_CREATE", "CHANNEL_CREATE", "THREAD_CREATE"),
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE"),
)
_FATAL = {4004: WRONG_TOKEN, 4014: f"{NO_INTENT} {NO_INTENT_FIX}"}
_DIAL_SECONDS = 30
_RESUME_SECONDS = 120
_FREE_SESSIONS_AN_HOUR = 20

# These would have every start warn that voice calls are not supported.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class Connection:
    def __init__(
        self, rest: Rest, url: str, inlet: Inlet, handle: Callable[[str, Json], Awaitable[None]]
    ) -> None:
        self._rest = rest
        self._url = URL(url)
        self._inlet = inlet
        self._handle = handle
        self._client = discord.Client(intents=_INTENTS, max_messages=None)
        # In place of the parsers that fill the library's caches. A frame holds one event at most.
        self._client._connection.parsers = {name: partial(self._note, name) for name in _EVENTS}
        self._events: deque[tuple[str, Json]] = deque()
        self._socket: DiscordWebSocket | None = None
        self._down_since: float | None = time.monotonic()

    async def run(self) -> None:
        """Pass events on in order, resuming where Discord lets us, until something is fatal."""
        self._client.loop = asyncio.get_running_loop()
        while True:
            pause = 0.0
            try:
                await self._listen(await self._dial())
            except ReconnectWebSocket as request:
                pause = 0 if request.resume else 1
                if self._down_since is not None:
                    self._inlet.trouble("Discord keeps closing the connection.")
            except discord.ConnectionClosed as closed:
                reason = _FATAL.get(closed.code, f"Discord hung up with code {closed.code}.")
                self._inlet.trouble(reason)
                raise ChannelError(reason) from None
            except ChannelError as error:
                self._inlet.trouble(str(error))
                if isinstance(error, WrongToken):
                    raise
                pause = error.seconds if isinstance(error, RetryLater) else 0
            self._down_since = self._down_since or time.monotonic()
            # A tenth of the outage so far, so that a short one is over as soon as it ends.
            await asyncio.sleep(max(pause, min(0.25 + self._downtime() / 10, 15)))

    def _note(self, name: str, data: Json) -> None:
        self._events.append((name, data))

    def _downtime(self) -> float:
        return time.monotonic() - self._down_since if self._down_since else 0

    async def _dial(self) -> DiscordWebSocket:
        self._client.http = await self._rest.http()
        if (last := self._socket) and last.session_id and self._downtime() < _RESUME_SECONDS:
            return await self._open(last.gateway, last.session_id, last.sequence)
        recent = [at for at in await self._inlet.recall("sessions") or () if _age(at) < 3600]
        if (wait := identify_delay(recent)) > 0:
            self._inlet.trouble(
                f"Connected {len(recent)} times within an hour. Waiting {wait:.0f} s, "
                "because Discord resets the token of a bot that does so 1000 times in a day."
            )
            await asyncio.sleep(wait)
        socket = await self._open(self._url, None, None)
        try:
            await self._inlet.remember("sessions", [*recent, time.time()])
        except BaseException:
            await _hang_up(socket, 1000)
            raise
        return socket

    async def _open(self, url: URL, session: str | None, sequence: int | None) -> DiscordWebSocket:
        with translated():
            async with asyncio.timeout(_DIAL_SECONDS):
                self._socket = await DiscordWebSocket.from_client(
                    self._client,
                    initial=True,
                    gateway=url,
                    resume=session is not None,
                    session=session,
                    sequence=sequence,
                )
        return self._socket

    async def _listen(self, socket: DiscordWebSocket) -> None:
        code = 4000  # Leaves the session open for resuming.
        try:
            while True:
                with translated():
                    await socket.poll_event()  # Gives up after a minute without a heartbeat.
                while self._events:
                    name, data = self._events.popleft()
                    if name in ("READY", "RESUMED"):
                        self._down_since = None
                    await self._handle(name, data)
                if self._down_since is None:
                    self._inlet.heard()
        except asyncio.CancelledError:
            code = 1000
            raise
        finally:
            await _hang_up(socket, code)


def identify_delay(recent: list[float]) -> float:
    """Seconds to wait before a new session, given when those of the past hour began."""
    excess = len(recent) - _FREE_SESSIONS_AN_HOUR
    return 0 if excess < 0 else min(2.0 ** min(excess, 7), 120) - _age(recent[-1])


def _age(moment: float) -> float:
    return abs(time.time() - moment)  # The clock may have been set back.


async def _hang_up(socket: DiscordWebSocket, code: int) -> None:
    with suppress(OSError):
        async with asyncio.timeout(1):
            await socket.close(code)
