"""LINE's Messaging API, with its errors in the gateway's terms."""

import json
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from gateway.api import (
    ChannelError,
    HttpClient,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
    WrongToken,
)
from gateway_line.settings import LineSettings

if TYPE_CHECKING:
    import aiohttp

Json = dict[str, Any]  #: An object of LINE's API, as it is on the wire.

_RATE_LIMIT_PAUSE = 2  # LINE names none.


class NotFound(Refused):
    """LINE answered 404."""


class ReplyTokenSpent(ChannelError):
    """The reply token has been used, or has expired."""


class QuotaUsedUp(Unreachable):
    def __init__(self) -> None:
        super().__init__("LINE: this month's push messages are used up")


class Client:
    def __init__(self, settings: LineSettings) -> None:
        self._api = settings.api_url or "https://api.line.me"
        self._data = settings.api_url or "https://api-data.line.me"
        self._headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"}
        self._http = HttpClient("LINE")

    async def get(self, *path: str) -> Json:
        async with self._http.request("GET", _url(self._api, path), headers=self._headers) as reply:
            return await _result(reply)

    async def post(self, *path: str, body: Json, retry_key: str | None = None) -> Json:
        """A repeat under a `retry_key` has no effect, and gives the first call's result."""
        headers = self._headers | ({"X-Line-Retry-Key": retry_key} if retry_key else {})
        url = _url(self._api, path)
        async with self._http.request("POST", url, json=body, headers=headers) as reply:
            return await _result(reply)

    async def download(self, message_id: str, target: Path, limit: int) -> None:
        url = _url(self._data, ("message", message_id, "content"))
        async with self._http.request("GET", url, headers=self._headers) as reply:
            if reply.status == HTTPStatus.OK:
                return await self._http.save(reply, target, limit)
            if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise Refused("LINE no longer has it")
            if not reply.ok:
                await _result(reply)
            raise ChannelError("LINE is still preparing it")

    async def close(self) -> None:
        await self._http.close()


def _url(origin: str, path: tuple[str, ...]) -> str:
    return "/".join([origin, "v2/bot", *(quote(segment, safe="") for segment in path)])


async def _result(response: "aiohttp.ClientResponse") -> Json:
    body = None
    with suppress(ValueError):
        body = json.loads(await response.read())
    if response.status == HTTPStatus.UNAUTHORIZED:
        raise WrongToken(
            "LINE rejected the channel access token. Issue one on the Messaging API tab."
        )
    if not isinstance(body, dict):  # A proxy's page.
        kind = OutcomeUnknown if response.ok else ChannelError
        raise kind(f"LINE's answer, with status {response.status}, cannot be read")
    if response.ok or response.status == HTTPStatus.CONFLICT:
        return body
    raise _failure(response.status, body)


def _failure(status: int, body: Json) -> ChannelError:
    message = str(body.get("message"))
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return QuotaUsedUp() if "monthly" in message else RetryLater(_RATE_LIMIT_PAUSE)
    if "reply token" in message.lower():
        return ReplyTokenSpent(f"LINE: {message}")
    if message == "Failed to send messages":
        return Unreachable("LINE: the bot is not in this chat, or does not know this person")
    details = (f"{each.get('property')}: {each.get('message')}" for each in body.get("details", ()))
    kind = NotFound if status == HTTPStatus.NOT_FOUND else Refused
    return kind("; ".join([f"LINE: {message}", *details])[:300])
