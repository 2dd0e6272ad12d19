"""Keeping the WebSocket to Discord open: when to resume, when to identify, how long to wait."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

import discord

from gateway.api import (
    ChannelError,
    Inlet,
    RetryLater,
    StoreError,
    WrongToken,
    backoff,
    reconnect_backoff,
)
from gateway_discord.internals import Disconnected, Http, WebSocket
from gateway_discord.rest import WRONG_TOKEN, Json, RestClient, as_channel_errors

NO_INTENT = "The bot may not read messages: its Message Content Intent is off."
NO_INTENT_FIX = "Switch it on at https://discord.com/developers/applications, on the Bot page."

_INTENTS = discord.Intents(guilds=True, messages=True, message_content=True, typing=True)
_EVENTS = (
    *("READY", "RESUMED", "GUILD_CREATE", "CHANNEL_CREATE", "THREAD_CREATE"),
    *("MESSAGE_CREATE", "MESSAGE_UPDATE", "INTERACTION_CREATE", "TYPING_START"),
)
_CLOSE_REASONS = {4004: WRONG_TOKEN, 4014: f"{NO_INTENT} {NO_INTENT_FIX}"}
_CONNECT_TIMEOUT = 30
_CLOSE_TIMEOUT = 1
_RESUMABLE_FOR = 120
_UNDELAYED_IDENTIFIES_AN_HOUR = 20
_IDENTIFY_TIMES = "sessions"  # A stored key, which keeps its spelling.
_CLOSE_FOR_GOOD, _CLOSE_TO_RESUME = 1000, 4000


class Connection:
    """Gives `handle` the name and the data of each event, and reports the channel's health."""

    def __init__(
        self,
        rest: RestClient,
        url: str,
        inlet: Inlet,
        handle: Callable[[str, Json], Awaitable[None]],
    ) -> None:
        self._rest = rest
        self._inlet = inlet
        self._handle = handle
        self._socket = WebSocket(url, _INTENTS, _EVENTS)
        self._down_since: float | None = time.monotonic()
        self._pauses = reconnect_backoff()

    async def run(self) -> None:
        """Pass events on in order, resuming where Discord lets us, until something is fatal."""
        while True:
            least_pause = 0.0
            try:
                await self._connect()
                await self._listen()
            except Disconnected as disconnected:
                least_pause = 0 if disconnected.resumable else 1
                if self._down_since is not None:
                    self._inlet.trouble("Discord keeps closing the connection.")
            except discord.ConnectionClosed as closed:
                reason = _CLOSE_REASONS.get(
                    closed.code, f"Discord hung up with code {closed.code}."
                )
                self._inlet.trouble(reason)
                raise ChannelError(reason) from None
            except ChannelError as error:
                self._inlet.trouble(str(error))
                if isinstance(error, WrongToken):
                    raise
                least_pause = error.seconds if isinstance(error, RetryLater) else 0
            self._down_since = self._down_since or time.monotonic()
            await asyncio.sleep(max(least_pause, next(self._pauses)))

    async def _connect(self) -> None:
        http = await self._rest.http()
        downtime = time.monotonic() - self._down_since if self._down_since else 0
        if self._socket.can_resume and downtime < _RESUMABLE_FOR:
            await self._open(http, resume=True)
            return
        recent: list[float] = []
        with suppress(StoreError):  # From the first login on, `recall` needs no store.
            recent = [t for t in await self._inlet.recall(_IDENTIFY_TIMES) or () if _age(t) < 3600]
        if (wait := identify_delay(recent)) > 0:
            self._inlet.trouble(
                f"Connected {len(recent)} times within an hour. Waiting {wait:.0f} s, "
                "because Discord resets the token of a bot that does so 1000 times in a day."
            )
            await asyncio.sleep(wait)
        await self._open(http, resume=False)
        try:
            with suppress(StoreError):  # The next `recall` has the login all the same.
                await self._inlet.remember(_IDENTIFY_TIMES, [*recent, time.time()])
        except BaseException:
            await self._close(_CLOSE_FOR_GOOD)
            raise

    async def _open(self, http: Http, *, resume: bool) -> None:
        with as_channel_errors():
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                await self._socket.open(http, resume=resume)

    async def _listen(self) -> None:
        code = _CLOSE_TO_RESUME
        try:
            while True:
                with as_channel_errors():
                    events = await self._socket.receive()
                for name, data in events:
                    if name in ("READY", "RESUMED"):
                        self._down_since, self._pauses = None, reconnect_backoff()
                    await self._handle(name, data)
                if self._down_since is None:
                    self._inlet.heard()
        except asyncio.CancelledError:
            code = _CLOSE_FOR_GOOD
            raise
        finally:
            await self._close(code)

    async def _close(self, code: int) -> None:
        with suppress(OSError):
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                await self._socket.close(code)


def identify_delay(recent: list[float]) -> float:
    """Seconds to wait before an IDENTIFY, given the times of those in the past hour."""
    excess = len(recent) - _UNDELAYED_IDENTIFIES_AN_HOUR
    if excess < 0:
        return 0
    return next(islice(backoff(1, 120), excess, None)) - _age(recent[-1])


def _age(at: float) -> float:
    return abs(time.time() - at)  # The clock may have been set back.
