"""Waiting for a condition that another task brings about."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

_POLL_INTERVAL = 0.005


class Notifier:
    """Like `asyncio.Condition`, but with no lock, so that a plain callback can notify."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def notify_all(self) -> None:
        """Have every waiter look at its condition again."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._event.set()
        self._event.clear()

    def notify_within(self, seconds: float) -> None:
        """`notify_all` after this time, unless that has been done by then."""
        self._timer = self._timer or asyncio.get_running_loop().call_later(seconds, self.notify_all)

    async def wait_for(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Return whether the condition came to hold in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._event.wait()
        return bool(condition())


async def poll_until(condition: Callable[[], object], seconds: float) -> bool:
    """For a short wait that nothing notifies. Return whether the condition holds now."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not condition():
        if clock() >= deadline:
            return False
        await asyncio.sleep(_POLL_INTERVAL)
    return True
