"""Webhooks that the store could not take. A platform may never send them again, so they wait."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.contract.extension import StoreError
from gateway.kit.retrying import retry_until_stored

Work = Callable[[], Awaitable[None]]


class Backlog:
    """One channel's, in order. Whoever calls `run` bounds it."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Work, asyncio.Future[None]]] = deque()
        self._working = asyncio.Lock()

    async def run(self, work: Work) -> None:
        """Do `work` after what is waiting, and again for as long as it raises `StoreError`."""
        with suppress(StoreError):
            await self._work_off()
        with suppress(StoreError):  # Also behind others: a sender is warned, and a /stop heeded.
            return await work()
        done = asyncio.Future[None]()
        self._waiting.append((work, done))
        if len(self._waiting) == 1:
            await retry_until_stored(self._work_off)
        return await done

    async def _work_off(self) -> None:
        async with self._working:
            while self._waiting:
                work, done = self._waiting[0]
                try:
                    await work()
                except StoreError:
                    raise
                except Exception as error:
                    done.set_exception(error)
                else:
                    done.set_result(None)
                self._waiting.popleft()
