"""People's names, on a platform whose messages carry only an id."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.contract.channel import ChannelError

_TIMEOUT = 0.8  # The message that needs the name has yet to be acknowledged.
_KEPT_FOR = 6 * 3600
_RETRY_AFTER = 60
_MAX_NAMES = 2000


class Names:
    """A cache of names. Callers that wait get theirs in turn, so messages stay in order."""

    def __init__(self) -> None:
        self._names: dict[str, tuple[str, float]] = {}  # Each with its expiry.
        self._asking = asyncio.Lock()

    async def of(self, user: str, look_up: Callable[[], Awaitable[str]]) -> str:
        """The name; or the id, if `look_up` is slow or raises `ChannelError`."""
        if self._is_due(user):
            with suppress(ChannelError, TimeoutError):
                async with asyncio.timeout(_TIMEOUT), self._asking:
                    name = await look_up() if self._is_due(user) else self._names[user][0]
                    self._put(user, name, _KEPT_FOR)
            if self._is_due(user):
                self._put(user, "", _RETRY_AFTER)
        return self._names[user][0]

    def _is_due(self, user: str) -> bool:
        return user not in self._names or self._names[user][1] < time.monotonic()

    def _put(self, user: str, name: str, seconds: float) -> None:
        before, _ = self._names.pop(user, (user, 0))
        self._names[user] = name or before, time.monotonic() + seconds
        if len(self._names) > _MAX_NAMES:
            del self._names[next(iter(self._names))]
