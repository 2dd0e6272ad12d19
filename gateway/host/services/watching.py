"""Waiting for a service to print something, or to listen on a port."""

import asyncio
import encodings.idna  # noqa: F401 (resolving a host name would import it late)
from collections.abc import Callable
from contextlib import suppress

from gateway.host.news import News
from gateway.host.services.log import Log
from gateway.host.services.sifter import Sifter

_PORT_INTERVAL = 0.1
_CONNECT_TIMEOUT = 2.0
_BREATHER = 0.02
_STRIDE = 512 << 10
_FURTHEST_BEHIND = 4 << 20


class Search:
    """A search through a log, for one pattern, from `origin` on."""

    def __init__(self, pattern: str, log: Log, origin: int, sifter: Sifter) -> None:
        self._pattern, self._log, self._offset, self._sifter = pattern, log, origin, sifter

    async def look_back(self) -> str | None:
        """Return a match in the latest of the output that is already there."""
        start = max(self._offset, self._log.end - _STRIDE)
        self._offset = max(self._offset, self._log.end)
        data = await self._log.read(start, self._offset)
        return await self._sifter.search(data, self._pattern, past=True)

    async def follow(self, news: News, over: Callable[[], bool]) -> str | None:
        """Return the next match, or None once the output is `over` without one."""
        log = self._log
        while await news.until(lambda: log.end > self._offset or over()) and log.end > self._offset:
            start = max(self._offset, log.end - _FURTHEST_BEHIND)
            self._offset = min(log.end, start + _STRIDE)
            match = await self._sifter.search(await log.read(start, self._offset), self._pattern)
            if match is not None:
                return match
            await asyncio.sleep(_BREATHER)
        return None


async def port_open(host: str | None, port: int) -> None:
    """Return once the port takes a connection."""
    loop = asyncio.get_running_loop()
    while True:
        for address in [host] if host else ["127.0.0.1", "::1"]:
            with suppress(OSError, UnicodeError):  # A TimeoutError is an OSError.
                async with asyncio.timeout(_CONNECT_TIMEOUT):
                    transport, _ = await loop.create_connection(asyncio.Protocol, address, port)
                transport.close()
                # The system may pick this very port for our end, and connect it to itself.
                if transport.get_extra_info("sockname") != transport.get_extra_info("peername"):
                    return
        await asyncio.sleep(_PORT_INTERVAL)
