"""Noticing that the machine has been asleep."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

_CHECK_EVERY = 2.0
_SHORTEST_SLEEP = 5.0
_SLEEPS_KEPT = 100
_LONGEST_LAG = 1.0


class SleepWatch:
    """Takes a long gap between two looks at the clock for sleep. One serves all sessions.

    Comparing with the monotonic clock would miss a paused container or virtual machine.
    """

    def __init__(self) -> None:
        self._checked_at: float | None = None  # None until `run` keeps the gaps short.
        self._sleeps: deque[tuple[float, float]] = deque(maxlen=_SLEEPS_KEPT)
        self._waits: set[asyncio.Timeout] = set()

    async def run(self) -> NoReturn:
        self._checked_at = time.time()
        since, lag = time.time(), time.time() - time.monotonic()
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            now = time.time()
            if self.slept(since, now) or abs(now - time.monotonic() - lag) > _LONGEST_LAG:
                since, lag = now, now - time.monotonic()
                for wait in self._waits:
                    if not wait.expired():
                        wait.reschedule(0)

    @asynccontextmanager
    async def at_most(self, seconds: float) -> AsyncIterator[None]:
        """End the block after this time, or on waking: the event loop's timers sleep too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds if seconds < math.inf else None) as wait:
                self._waits.add(wait)
                try:
                    yield
                finally:
                    self._waits.remove(wait)

    def slept(self, since: float, now: float) -> float:
        """How many of the seconds from `since` until `now` were spent asleep."""
        self._check(now)
        return sum(end - max(start, since) for start, end in self._sleeps if end > since)

    def _check(self, now: float) -> None:
        if self._checked_at is not None:
            if now - self._checked_at > _SHORTEST_SLEEP:
                self._sleeps.append((self._checked_at, now))
            self._checked_at = now
