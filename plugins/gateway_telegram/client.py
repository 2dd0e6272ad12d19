"""python-telegram-bot's `Bot` on an aiohttp transport, and its errors in the gateway's terms.

The library's own transport logs every URL, token included, and queues calls behind a small pool.
Here only the transport knows the token, and each call in flight has its own connection.
"""

import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
import telegram
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, TelegramError
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBUserWarning

from gateway.api import (
    ChannelError,
    HttpClient,
    Moved,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
    WrongToken,
    http_failure,
)
from gateway_telegram.settings import TelegramSettings

RawUpdate = dict[str, Any]  #: An update's JSON, as Telegram sent it.

_WRONG_TOKEN = "Telegram rejected the bot token. Copy it again from @BotFather."
_CONNECT_TIMEOUT = 10
_READ_TIMEOUT = 60.0
_POLL_TIMEOUT_MARGIN = 10
_UPDATE_KINDS = ("message", "edited_message", "callback_query")
_CHAT_CLOSED = re.compile(
    r"chat not found|topic_closed|chat_restricted|chat_write_forbidden|peer_id_invalid",
    re.IGNORECASE,
)
_NO_RIGHT = re.compile(r"rights|_forbidden", re.IGNORECASE)


class PollingConflict(ChannelError):
    """A webhook or another program is receiving this bot's messages."""


class _TransportError(TelegramError):
    """Wraps a `ChannelError` of the transport: the library passes on only its own errors."""

    def __init__(self, error: ChannelError) -> None:
        super().__init__(str(error))
        self.error = error


@contextmanager
def as_channel_errors(*, upload: bool = False) -> Iterator[None]:
    """Raise the library's errors as `ChannelError`s. A chat may forbid uploads, and take text."""
    try:
        yield
    except _TransportError as wrapper:
        raise wrapper.error from None
    except ChatMigrated as error:
        raise Moved(str(error.new_chat_id)) from None
    except InvalidToken:
        raise WrongToken(_WRONG_TOKEN) from None
    except telegram.error.Conflict as error:
        raise PollingConflict(error.message) from None
    except (Forbidden, BadRequest) as error:
        closed = not upload if _NO_RIGHT.search(error.message) else isinstance(error, Forbidden)
        closed = closed or bool(_CHAT_CLOSED.search(error.message))
        raise (Unreachable if closed else Refused)(f"Telegram: {error.message}") from None
    except TelegramError as error:
        raise OutcomeUnknown(f"Telegram: {error.message[:200]}") from None


class Transport(BaseRequest):
    """Makes the HTTP requests for a `Bot`, and adds the origin and the token to their URLs."""

    def __init__(self, settings: TelegramSettings) -> None:
        self._origin = settings.api_url
        self._token = settings.token.get_secret_value()
        self._http = HttpClient("Telegram")

    @property
    def read_timeout(self) -> float:
        return _READ_TIMEOUT

    async def initialize(self) -> None:
        """Nothing to do: the HTTP session opens on first use."""

    async def shutdown(self) -> None:
        await self._http.close()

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
        seconds = read_timeout if isinstance(read_timeout, int | float) else _READ_TIMEOUT
        try:
            async with self._http.session.request(
                method,
                f"{self._origin}/bot{self._token}{url}",
                data=request_data and _body(request_data),
                timeout=_timeout(seconds),
            ) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise _TransportError(http_failure(self._describe(error), error)) from None
        if failure := _failure(status, body):
            raise _TransportError(failure)
        if status != HTTPStatus.OK:  # A proxy's error page may quote the URL.
            body = body.replace(self._token.partition(":")[2].encode(), b"...")
        return status, body

    async def download(self, path: str, target: Path, limit: int) -> None:
        url = f"{self._origin}/file/bot{self._token}/{path.lstrip('/')}"
        async with self._http.request("GET", url) as response:
            if response.status != HTTPStatus.OK:
                raise ChannelError(f"Telegram answered a download with {response.status}")
            await self._http.save(response, target, limit)

    def _describe(self, error: Exception) -> str:
        cause = (str(error) or type(error).__name__).replace(self._token.partition(":")[2], "...")
        return f"no answer from Telegram: {cause}"


class Bot(telegram.Bot):
    """A bot that knows neither its token nor the server's address, and so logs neither."""

    __slots__ = ()

    def __init__(self, transport: Transport) -> None:
        super().__init__(
            "held by the transport",
            base_url=lambda _: "",
            base_file_url=lambda _: "",
            request=transport,
            get_updates_request=transport,
        )
        # The library advises against raw calls of methods that it has; `poll` needs one.
        warnings.filterwarnings("ignore", r"Please use 'Bot\.getUpdates'", PTBUserWarning)

    async def poll(self, offset: int | None, seconds: int) -> list[RawUpdate]:
        """Like `get_updates`, but unparsed: there, one unreadable update fails its whole batch."""
        # Left out, `allowed_updates` would stay as an earlier program had set it.
        query = {"offset": offset, "timeout": seconds, "allowed_updates": _UPDATE_KINDS}
        updates: list[RawUpdate] = await self.do_api_request(
            "getUpdates", query, read_timeout=seconds + _POLL_TIMEOUT_MARGIN
        )
        return updates


def _timeout(read: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=_CONNECT_TIMEOUT, sock_read=read)


def _body(data: RequestData) -> aiohttp.FormData | aiohttp.JsonPayload:
    if not data.contains_files:
        return aiohttp.JsonPayload(data.parameters)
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
        return http_failure(f"Telegram answered with status {status}", status)
    return None
