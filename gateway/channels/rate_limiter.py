"""Staying inside a platform's flood limits."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from gateway.contract.channel import Rate

_USUAL_CALL = 0.4  # Seconds after which a call that is under way is taken to have arrived.
_MAX_WINDOW = 3600


class RateLimiter:
    def __init__(self) -> None:
        self._calls: dict[str, list[float]] = {}  # The latest of each bucket, oldest first.
        self._paused_until: dict[str, float] = {}

    def delay(self, chat: str, rates: Sequence[Rate], *, spare: bool = False) -> float:
        """Seconds until a call may be made. With `spare`, some of the limit is left for answers."""
        free_at = self._paused_until.get(chat, 0.0)
        for rate in rates:
            calls = self._calls.get(rate.bucket, ())
            allowed = max(rate.count - max(rate.count // 4, 1), 1) if spare else rate.count
            if len(calls) >= allowed:
                free_at = max(free_at, calls[-allowed] + rate.seconds)
        return max(free_at - time.monotonic(), 0.0)

    @asynccontextmanager
    async def call(
        self, chat: str, rates: Sequence[Rate], *, spare: bool = False
    ) -> AsyncIterator[None]:
        """Wait until a call may be made, and count it.

        It counts from its return, since only then has the platform seen it for certain.
        """
        while delay := self.delay(chat, rates, spare=spare):  # noqa: ASYNC110 - others may get in.
            await asyncio.sleep(delay)
        expected = time.monotonic() + _USUAL_CALL
        self._count(rates, expected)
        try:
            yield
        finally:
            self._count(rates, time.monotonic(), instead_of=expected)

    def pause(self, chat: str, seconds: float) -> None:
        self._paused_until[chat] = time.monotonic() + seconds

    def prune(self) -> None:
        now = time.monotonic()
        self._calls = {b: c for b, c in self._calls.items() if c[-1] > now - _MAX_WINDOW}
        self._paused_until = {c: t for c, t in self._paused_until.items() if t > now}

    def _count(self, rates: Sequence[Rate], at: float, instead_of: float | None = None) -> None:
        for rate in rates:
            others = [call for call in self._calls.get(rate.bucket, ()) if call != instead_of]
            self._calls[rate.bucket] = sorted([*others, at])[-rate.count :]
