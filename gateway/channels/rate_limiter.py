"""Staying inside a platform's flood limits."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence

from gateway.contract.channel import Rate

_MARGIN = 0.2  # The platform sees each call a little later than we make it.
_MAX_WINDOW = 3600


class RateLimiter:
    def __init__(self) -> None:
        self._calls: dict[str, deque[float]] = {}
        self._paused_until: dict[str, float] = {}

    def delay(self, chat: str, rates: Sequence[Rate], *, spare: bool = False) -> float:
        """Seconds until a call may be made. With `spare`, some of the limit is left for answers."""
        free_at = self._paused_until.get(chat, 0.0)
        for rate in rates:
            calls = self._calls.get(rate.bucket, ())
            allowed = max(rate.count - max(rate.count // 4, 1), 1) if spare else rate.count
            if len(calls) >= allowed:
                free_at = max(free_at, calls[-allowed] + rate.seconds + _MARGIN)
        return max(free_at - time.monotonic(), 0.0)

    def record_call(self, rates: Sequence[Rate]) -> None:
        for rate in rates:
            self._calls.setdefault(rate.bucket, deque(maxlen=rate.count)).append(time.monotonic())

    async def acquire(self, chat: str, rates: Sequence[Rate]) -> None:
        while delay := self.delay(chat, rates):  # noqa: ASYNC110 - others may take the place.
            await asyncio.sleep(delay)
        self.record_call(rates)

    def pause(self, chat: str, seconds: float) -> None:
        self._paused_until[chat] = time.monotonic() + seconds

    def prune(self) -> None:
        now = time.monotonic()
        self._calls = {b: c for b, c in self._calls.items() if c[-1] > now - _MAX_WINDOW}
        self._paused_until = {c: t for c, t in self._paused_until.items() if t > now}
