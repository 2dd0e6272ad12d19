"""Discord's REST API through discord.py's rate limiter, with errors in the gateway's terms."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from json import dumps
from typing import Any

import aiohttp
import discord

from gateway.api import (
    ChannelError,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
    WrongToken,
    http_failure,
)
from gateway_discord.internals import Http
from gateway_discord.settings import DiscordSettings

Json = dict[str, Any]  #: An object of Discord's API, as it is on the wire.

WRONG_TOKEN = "Discord rejected the bot token. Use Reset Token on the application's Bot page."

_CALL_TIMEOUT = 30
_MISSING_PERMISSIONS = 50013
_UNREACHABLE_REASONS = {
    10003: "the channel does not exist",
    50001: "the bot cannot see this channel; give it View Channel there",
    50007: "this person has blocked the bot, or shares no server with it",
    _MISSING_PERMISSIONS: (
        "the bot lacks a permission in this channel; it needs Send Messages, Send Messages in "
        "Threads, Create Public Threads, Read Message History, Attach Files and Add Reactions"
    ),
    160005: "the thread is locked",
}


class ApiRefusal(Refused):
    """A refusal, with Discord's own error code."""

    def __init__(self, text: str, code: int) -> None:
        super().__init__(f"Discord: {text}")
        self.code = code


class Forbidden(Unreachable):
    """The bot may not make this call, though it may be allowed others in the same channel."""


@contextmanager
def as_channel_errors() -> Iterator[None]:
    """Raise the library's errors as `ChannelError`s."""
    try:
        yield
    except discord.HTTPException as error:
        if error.status == HTTPStatus.UNAUTHORIZED and not error.code:
            raise WrongToken(WRONG_TOKEN) from None
        if reason := _UNREACHABLE_REASONS.get(error.code):
            kind = Forbidden if error.code == _MISSING_PERMISSIONS else Unreachable
            raise kind(f"Discord: {reason}") from None
        if error.status == HTTPStatus.FORBIDDEN and not error.code:
            raise Forbidden(f"Discord: {error.text[:200]}") from None
        # A 403 with any other code is about this one message: moderation, or a limit on uploads.
        raise ApiRefusal(error.text[:300], error.code) from None
    except discord.LoginFailure:
        raise WrongToken(WRONG_TOKEN) from None
    except (aiohttp.ClientError, OSError) as error:
        # The text of a response error holds its URL, and so perhaps an interaction's token.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        message = f"no answer from Discord: {cause or type(error).__name__}"
        raise http_failure(message, error) from None


async def _raise_instead_of_waiting(
    session: aiohttp.ClientSession, context: object, end: aiohttp.TraceRequestEndParams
) -> None:
    """discord.py would retry a 429 or a 5xx, unseen by the gateway's rate limits and timeouts."""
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
        raise http_failure(f"Discord answered with status {response.status}", response.status)


class RestClient:
    """One bot's calls of the REST API. They fail only as `ChannelError`s."""

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._http: Http | None = None
        self._login_lock = asyncio.Lock()

    async def http(self) -> Http:
        """The library's client, logged in on first use."""
        async with self._login_lock:
            self._http = self._http or await self._log_in()
            return self._http

    async def _log_in(self) -> Http:
        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(_raise_instead_of_waiting)
        http = Http(self._settings.api_url, trace)
        try:
            with as_channel_errors():
                async with asyncio.timeout(_CALL_TIMEOUT):
                    await http.log_in(self._settings.token.get_secret_value())
        except BaseException as error:
            await http.close()
            if isinstance(error, OutcomeUnknown):  # The call that needed the login was never made.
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
        with as_channel_errors():
            return await http.request(method, path, fields, **options)

    async def fetch(self, url: str) -> bytes:
        http = await self.http()
        with as_channel_errors():
            return await http.download(url)

    async def close(self) -> None:
        if self._http:
            await self._http.close()
