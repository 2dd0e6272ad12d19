"""Discord's REST API through discord.py's rate limiter, with errors in the gateway's terms."""

import asyncio
import io
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from json import dumps
from typing import Any, TypeVar

import aiohttp
import discord
from discord.http import HTTPClient, Route

from gateway.api import ChannelError, OutcomeUnknown, Refused, RetryLater, Unreachable
from gateway_discord.settings import DiscordSettings

log = logging.getLogger(__name__)

T = TypeVar("T")
Json = dict[str, Any]

WRONG_TOKEN = "Discord rejected the bot token. Use Reset Token on the application's Bot page."

_ATTEMPT_SECONDS = 30
_RETRY_PAUSES = (0.25, 1, 2, 4, 8)
_CLOSED = {
    10003: "the channel does not exist",
    50001: "the bot cannot see this channel; give it View Channel there",
    50007: "this person has blocked the bot, or shares no server with it",
    50013: (
        "the bot lacks a permission in this channel; it needs Send Messages, Send Messages in "
        "Threads, Create Public Threads, Read Message History, Attach Files and Add Reactions"
    ),
    160005: "the thread is locked",
}


class WrongToken(ChannelError):
    def __init__(self) -> None:
        super().__init__(WRONG_TOKEN)


class Rejected(Refused):
    """A refusal, with Discord's own error code."""

    def __init__(self, text: str, code: int) -> None:
        super().__init__(f"Discord: {text}")
        self.code = code


@contextmanager
def translated() -> Iterator[None]:
    """Raise the library's errors as `ChannelError`s."""
    try:
        yield
    except discord.HTTPException as error:
        if error.status == HTTPStatus.UNAUTHORIZED and not error.code:
            raise WrongToken from None
        if error.code in _CLOSED or error.status == HTTPStatus.FORBIDDEN:
            raise Unreachable(f"Discord: {_CLOSED.get(error.code, error.text[:200])}") from None
        raise Rejected(error.text[:300], error.code) from None
    except discord.LoginFailure:
        raise WrongToken from None
    except (aiohttp.ClientError, OSError) as error:
        unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
        kind = ChannelError if isinstance(error, unsent) else OutcomeUnknown
        # The text of a response error holds its URL, and so perhaps an interaction's token.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        raise kind(f"no answer from Discord: {cause or type(error).__name__}") from None


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Retry, for a while, a call that the gateway does not know of and that is safe to repeat."""
    pauses = iter(_RETRY_PAUSES)
    while True:
        try:
            async with asyncio.timeout(_ATTEMPT_SECONDS):
                return await call()
        except (Refused, Unreachable, WrongToken):
            raise
        except Exception as error:
            if (pause := next(pauses, None)) is None:
                raise
            log.info("Trying again after: %r", error)
            await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)


async def _raise_instead_of_waiting(
    session: aiohttp.ClientSession, context: object, end: aiohttp.TraceRequestEndParams
) -> None:
    """discord.py would sleep and try these again, unseen by the gateway's pacing and deadlines."""
    response = end.response
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        try:
            seconds = float((await response.json(content_type=None))["retry_after"])
        except (ValueError, KeyError, TypeError):  # Cloudflare's page, not Discord's reply.
            header = response.headers.get("Retry-After", "")
            seconds = float(header) if header.isdecimal() else 60
        raise RetryLater(seconds)
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        response.close()
        unsent = response.status == HTTPStatus.SERVICE_UNAVAILABLE
        kind = ChannelError if unsent else OutcomeUnknown
        raise kind(f"Discord answered with status {response.status}")


class _Http(HTTPClient):
    """Has its own base URL, where the library has one for the whole process."""

    def __init__(self, base: str) -> None:
        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(_raise_instead_of_waiting)
        super().__init__(asyncio.get_running_loop(), http_trace=trace)
        self._base = base.rstrip("/")

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._base + route.url.removeprefix(Route.BASE)
        return await super().request(route, **options)


class Rest:
    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._http: _Http | None = None
        self._logging_in = asyncio.Lock()

    async def http(self) -> HTTPClient:
        """The library's client, logged in on first use."""
        async with self._logging_in:
            self._http = self._http or await self._log_in()
            return self._http

    async def _log_in(self) -> _Http:
        http = _Http(self._settings.api_url)
        try:
            with translated():
                async with asyncio.timeout(_ATTEMPT_SECONDS):
                    await http.static_login(self._settings.token.get_secret_value())
        except BaseException as error:
            await http.close()
            if isinstance(error, OutcomeUnknown):  # Whatever was to follow has not been tried.
                raise ChannelError(str(error)) from None
            raise
        return http

    async def call(
        self,
        method: str,
        path: str,
        *,
        json: Json | list[Json] | None = None,
        query: Json | None = None,
        file: tuple[str, bytes] | None = None,
        **fields: str,
    ) -> Any:
        """`fields` fill the path; `channel_id`, `guild_id` and `webhook_*` also pick a bucket."""
        options: Json = {"params": query}
        if file:
            options["form"] = [
                {"name": "payload_json", "value": dumps(json)},
                {"name": "files[0]", "value": io.BytesIO(file[1]), "filename": file[0]},
            ]
        elif json is not None:
            options["json"] = json
        http = await self.http()
        with translated():
            return await http.request(Route(method, path, **fields), **options)

    async def fetch(self, url: str) -> bytes:
        http = await self.http()
        with translated():
            return await http.get_from_cdn(url)

    async def close(self) -> None:
        if self._http:
            await self._http.close()
