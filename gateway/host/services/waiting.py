"""Waiting for a service to print something, or to listen on a port."""

import asyncio
import encodings.idna  # noqa: F401 (resolving a host name would import it late)
from collections.abc import Callable
from contextlib import suppress

from gateway.host.notifier import Notifier
from gateway.host.services.log import Log
from gateway.host.services.search_workers import SearchWorker

_PORT_INTERVAL = 0.1
_CONNECT_TIMEOUT = 2.0
_SEARCH_INTERVAL = 0.02
_CHUNK = 512 << 10
_MAX_LAG = 4 << 20


class LogSearch:
    """A search through a log, for one pattern, from `origin` on."""

    def __init__(self, pattern: str, log: Log, origin: int, worker: SearchWorker) -> None:
        self._pattern, self._log, self._offset, self._worker = pattern, log, origin, worker

    async def look_back(self) -> str | None:
        """Return a match in the latest of the output that is already there."""
        start = max(self._offset, self._log.end - _CHUNK)
        self._offset = max(self._offset, self._log.end)
        data = await self._log.read(start, self._offset)
        return await self._worker.search(data, self._pattern, past=True)

    async def follow(self, changed: Notifier, ended: Callable[[], bool]) -> str | None:
        """Return the next match, or None once the output has `ended` without one."""
        log = self._log
        while (
            await changed.wait_for(lambda: log.end > self._offset or ended())
            and log.end > self._offset
        ):
            start = max(self._offset, log.end - _MAX_LAG)
            self._offset = min(log.end, start + _CHUNK)
            match = await self._worker.search(await log.read(start, self._offset), self._pattern)
            if match is not None:
                return match
            await asyncio.sleep(_SEARCH_INTERVAL)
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
