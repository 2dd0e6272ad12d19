"""Workers that finish a send before they close."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from gateway.base.tasks import K, KeyedWorkers, wait_for

_FINISH_TIMEOUT = 10.0  # Well within the time that service managers give a process to end.


class SendingWorkers(KeyedWorkers[K]):
    """A send that is cut off has an unknown outcome, so `close` waits for those under way."""

    def __init__(self, name: str, work: Callable[[K], Awaitable[None]]) -> None:
        super().__init__(name, work)
        self._open = asyncio.Event()
        self._open.set()
        self._sends = 0
        self._sends_over = asyncio.Event()

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Around a call and the storing of its result."""
        await self._open.wait()  # Once `close` is called, a worker waits here to be cancelled.
        self._sends += 1
        try:
            yield
        finally:
            self._sends -= 1
            if not (self._open.is_set() or self._sends):
                self._sends_over.set()

    async def close(self) -> None:
        self._open.clear()
        if self._sends:
            await wait_for(self._sends_over, _FINISH_TIMEOUT)
        await super().close()
