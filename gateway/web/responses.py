"""What goes back to a caller: JSON, a problem or a stream of events, with no secret in any."""

import asyncio
import json
import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

from aiohttp import web

from gateway.base.redaction import Redactor
from gateway.base.wording import unknown_name
from gateway.contract.extension import NotFound, UserError

log = logging.getLogger(__name__)

EVENT_STREAM = "text/event-stream"
HEARTBEAT = 15.0
_WRITE_TIMEOUT = 30.0


class HttpError(Exception):
    """A refusal, with its status code. `fields` join "error" in the body."""

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **fields: Any
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.body = status, headers, fields | {"error": message}


def not_found(kind: str, name: str, known: Iterable[str]) -> NotFound:
    """The refusal of a name that is none of the `known`."""
    name = name[:48]
    return NotFound(f"{name}: {unknown_name(kind, name, known)}")


def encode(data: object, redact: Redactor) -> str:
    """One line of JSON. Secrets are masked first, since escaping may respell them."""

    def masked(value: object) -> object:
        match value:
            case None | bool() | int() | float():
                return value
            case Mapping():
                return {redact(str(key)): masked(item) for key, item in value.items()}
            case list() | tuple():
                return [masked(item) for item in value]
            case _:
                return redact(str(value))

    return json.dumps(masked(data))


def json_reply(
    data: object, redact: Redactor, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    return web.json_response(text=encode(data, redact) + "\n", status=status, headers=headers)


class EventStream:
    """Server-sent events. A caller who stops reading is cut off rather than buffered for.

    Once the status line has gone there is no way to refuse, so whatever goes wrong inside the
    `with` block only ends the stream. The caller reconnects, and hears of it then.
    """

    def __init__(self, request: web.Request, redact: Redactor) -> None:
        self._request, self._redact = request, redact
        self._written_at = time.monotonic()
        self.response = web.StreamResponse(headers={"X-Accel-Buffering": "no"})
        self.response.content_type = EVENT_STREAM
        self.response.force_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not (self.response.prepared and isinstance(error, Exception)):
            return False
        if not isinstance(error, HttpError | UserError | ConnectionError):
            log.error("a stream of events failed", exc_info=error)
        return True

    async def send(self, event: str, data: object, event_id: str | None = None) -> None:
        position = f"id: {event_id}\n" if event_id else ""
        await self._write(f"event: {event}\n{position}data: {encode(data, self._redact)}\n\n")

    async def keep_alive(self, every: float = HEARTBEAT) -> None:
        if time.monotonic() - self._written_at >= every:
            await self._write(": still here\n\n")

    async def _write(self, text: str) -> None:
        self._written_at = time.monotonic()
        try:
            async with asyncio.timeout(_WRITE_TIMEOUT):
                await self.response.prepare(self._request)
                await self.response.write(text.encode())
        except TimeoutError:
            if transport := self._request.transport:
                transport.abort()
            raise ConnectionResetError("the caller has stopped reading") from None
