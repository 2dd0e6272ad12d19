"""python-telegram-bot's `Bot` on an aiohttp transport, and its errors in the gateway's terms.

The library's own transport logs every URL, token included, and queues calls behind a small pool.
Here only the transport knows the token, and each call in flight has its own connection.
"""

import asyncio
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import telegram
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, TelegramError
from telegram.request import BaseRequest, RequestData

from gateway.api import ChannelError, Moved, OutcomeUnknown, Refused, RetryLater, Unreachable
from gateway_telegram.settings import TelegramSettings

_CONNECT_SECONDS = 10
_READ_SECONDS = 60.0
_POLL_SLACK_SECONDS = 10
_UPDATE_KINDS = ("message", "edited_message", "callback_query")
_CLOSED = re.compile(
    r"chat not found|rights|topic_closed|chat_restricted|_forbidden|peer_id_invalid", re.IGNORECASE
)


class Contested(ChannelError):
    """Something else is receiving this bot's messages."""


class WrongToken(ChannelError):
    def __init__(self) -> None:
        super().__init__("Telegram rejected the bot token. Copy it again from @BotFather.")


class _Carrier(TelegramError):
    """Takes one of our errors through the library, which would wrap any other kind."""

    def __init__(self, error: ChannelError) -> None:
        super().__init__(str(error))
        self.error = error


@contextmanager
def translated() -> Iterator[None]:
    """Raise the library's errors as `ChannelError`s."""
    try:
        yield
    except _Carrier as carrier:
        raise carrier.error from None
    except ChatMigrated as error:
        raise Moved(str(error.new_chat_id)) from None
    except InvalidToken:
        raise WrongToken from None
    except telegram.error.Conflict as error:
        raise Contested(error.message) from None
    except (Forbidden, BadRequest) as error:
        closed = isinstance(error, Forbidden) or _CLOSED.search(error.message)
        raise (Unreachable if closed else Refused)(f"Telegram: {error.message}") from None
    except TelegramError as error:
        raise OutcomeUnknown(f"Telegram: {error.message[:200]}") from None


class Transport(BaseRequest):
    def __init__(self, settings: TelegramSettings) -> None:
        self._origin = settings.api_url
        self._token = settings.token.get_secret_value()
        self._session: aiohttp.ClientSession | None = None

    @property
    def read_timeout(self) -> float:
        return _READ_SECONDS

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        if self._session:
            await self._session.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        seconds = read_timeout if isinstance(read_timeout, int | float) else _READ_SECONDS
        try:
            async with self._open().request(
                method,
                f"{self._origin}/bot{self._token}{url}",
                data=request_data and _body(request_data),
                timeout=_timeout(seconds),
            ) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            kind = ChannelError if isinstance(error, unsent) else OutcomeUnknown
            raise _Carrier(kind(self._describe(error))) from None
        if failure := _failure(status, body):
            raise _Carrier(failure)
        if status != HTTPStatus.OK:  # A proxy's error page may quote the URL.
            body = body.replace(self._token.partition(":")[2].encode(), b"...")
        return status, body

    async def download(self, path: str, target: Path) -> None:
        url = f"{self._origin}/file/bot{self._token}/{path.lstrip('/')}"
        try:
            async with self._open().get(url, timeout=_timeout(_READ_SECONDS)) as response:
                if response.status != HTTPStatus.OK:
                    raise ChannelError(f"Telegram answered a download with {response.status}")
                with await asyncio.to_thread(target.open, "wb") as file:
                    async for chunk in response.content.iter_chunked(1 << 18):
                        await asyncio.to_thread(file.write, chunk)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ChannelError(self._describe(error)) from None

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Reading the environment costs a thread hop a call, so do it only to find a proxy.
            trust_env=any(name.lower() == "https_proxy" for name in os.environ),
        )
        return self._session

    def _describe(self, error: Exception) -> str:
        cause = (str(error) or type(error).__name__).replace(self._token.partition(":")[2], "...")
        return f"no answer from Telegram: {cause}"


class Bot(telegram.Bot):
    __slots__ = ()

    def __init__(self, transport: Transport) -> None:
        super().__init__(
            "held by the transport",
            base_url=lambda _: "",
            base_file_url=lambda _: "",
            request=transport,
            get_updates_request=transport,
        )

    async def poll(self, offset: int | None, seconds: int) -> list[dict[str, Any]]:
        """Like `get_updates`, but unparsed: there, one unreadable update fails its whole batch."""
        # Left out, `allowed_updates` would stay as an earlier program had set it.
        query = {"offset": offset, "timeout": seconds, "allowed_updates": _UPDATE_KINDS}
        updates: list[dict[str, Any]] = await self._post(
            "getUpdates", query, read_timeout=seconds + _POLL_SLACK_SECONDS
        )
        return updates


def _timeout(read: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS, sock_read=read)


def _body(data: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in data.multipart_data.items():
        stream = io.BytesIO(content) if isinstance(content, bytes) else content
        form.add_field(field, stream, filename=name, content_type=media_type)
    return form


def _failure(status: int, body: bytes) -> ChannelError | None:
    """The failures that the library does not tell apart."""
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        try:
            return RetryLater(float(json.loads(body)["parameters"]["retry_after"]))
        except (ValueError, KeyError, TypeError):
            return RetryLater(5)
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return Refused("Telegram: the file is too large")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        kind = ChannelError if status == HTTPStatus.SERVICE_UNAVAILABLE else OutcomeUnknown
        return kind(f"Telegram answered with status {status}")
    return None
