"""One listening port and its connections."""

import asyncio
import ipaddress
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.base.tasks import describe

_IDLE_CONNECTION = 75.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Server": "gateway",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[["Listener", web.Request], Awaitable[web.StreamResponse]]


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A request that is not HTTP gets its 400, and is worth no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


class Listener:
    def __init__(self, host: str, port: int, handler: Handler, headers: Mapping[str, str]) -> None:
        """Every response gets `headers`."""
        self.host, self.port, self._handler = host, port, handler
        self._headers = {**_HEADERS, **headers}
        self.loopback = True
        #: Whether it is on its way out, so that its callers should wait for nothing more.
        self.retired = False
        self._handling: set[asyncio.Task[Any]] = set()
        self.app = app = web.Application()
        # Reloads change the routes, and aiohttp's own table is frozen once it serves.
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        app.on_response_prepare.append(self._add_headers)
        self._runner = web.AppRunner(
            app,
            logger=log,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            keepalive_timeout=_IDLE_CONNECTION,
            shutdown_timeout=0.05,
        )

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    async def listen(self) -> None:
        if not self._runner.server:
            await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.host, self.port).start()
        except BaseException:
            await self.stop_listening()
            raise
        bound = [ipaddress.ip_address(address[0]) for address in self._runner.addresses]
        self.loopback = all(address.is_loopback for address in bound)

    async def stop_listening(self) -> None:
        for site in self._runner.sites:
            await site.stop()

    async def close(self, timeout: float) -> None:
        """Give the requests under way a moment to be answered, and then hang up on everybody."""
        try:
            await self.stop_listening()
            if self._handling:
                await asyncio.wait(self._handling, timeout=timeout)
        finally:
            await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if task := asyncio.current_task():
            self._handling.add(task)
            task.add_done_callback(self._handling.discard)
        return await self._handler(self, request)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(self._headers)


def why_not_listening(error: Exception) -> str:
    """Without the address, which asyncio repeats in its own words."""
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number).lower() if number and number > 0 else describe(error)
