"""Noticing that the machine has been asleep."""

import asyncio
import time
from collections import deque
from typing import NoReturn

_CHECK_EVERY = 2.0
_SHORTEST_SLEEP = 5.0
_SLEEPS_KEPT = 100


class SleepWatch:
    """Takes a long gap between two looks at the clock for sleep. One serves all sessions.

    Comparing with the monotonic clock would miss a paused container or virtual machine.
    """

    def __init__(self) -> None:
        self._checked_at: float | None = None  # None until `run` keeps the gaps short.
        self._sleeps: deque[tuple[float, float]] = deque(maxlen=_SLEEPS_KEPT)

    async def run(self) -> NoReturn:
        self._checked_at = time.time()
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            self._check(time.time())

    def slept(self, since: float, now: float) -> float:
        """How many of the seconds from `since` until `now` were spent asleep."""
        self._check(now)
        return sum(end - max(start, since) for start, end in self._sleeps if end > since)

    def _check(self, now: float) -> None:
        if self._checked_at is not None:
            if now - self._checked_at > _SHORTEST_SLEEP:
                self._sleeps.append((self._checked_at, now))
            self._checked_at = now
