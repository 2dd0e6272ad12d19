"""What a channel keeps across restarts. A write that fails is made good by the inlet, later."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from gateway.contract.channel import Inlet
from gateway.contract.extension import StoreError


class RecentValues:
    """A stored mapping that keeps only the `limit` entries that were put last."""

    def __init__(self, inlet: Inlet, key: str, limit: int) -> None:
        self._inlet, self._key, self._limit = inlet, key, limit
        self._values: dict[str, str] | None = None

    async def all(self) -> Mapping[str, str]:
        """The entries, oldest first."""
        return dict(await self._loaded())

    async def put(self, values: Mapping[str, str | None]) -> None:
        """Make these the newest entries. A value of None removes its key."""
        entries = await self._loaded()
        before = list(entries.items())
        for key, value in values.items():
            entries.pop(key, None)
            if value is not None:
                entries[key] = value
        for key in list(entries)[: -self._limit]:
            del entries[key]
        if list(entries.items()) != before:
            await _remember(self._inlet, self._key, list(entries.items()))

    async def _loaded(self) -> dict[str, str]:
        if self._values is None:
            stored = dict(await self._inlet.recall(self._key) or ())
            self._values = stored if self._values is None else self._values
        return self._values


class Cursors:
    """How far each chat has been read, on a platform whose history is read after downtime.

    A position is a number that grows with time. `now` is the present one: on a first start,
    nothing older is unread. The keys "floor" and "cursor:<chat>" are stored.
    """

    def __init__(self, inlet: Inlet, now: int) -> None:
        self._inlet = inlet
        self._floor = now  #: The least position of any chat.
        self._positions: dict[str, int] = {}
        self._loaded, self._loading = False, asyncio.Lock()

    async def load(self) -> None:
        """Note a first start's time. Not done on creation, as the store may be unreadable."""
        async with self._loading:
            if not self._loaded:
                if (floor := await self._inlet.recall("floor")) is None:
                    await _remember(self._inlet, "floor", floor := str(self._floor))
                self._floor, self._loaded = int(floor), True

    async def position(self, chat: str) -> int:
        """Up to where a chat has been read."""
        await self.load()
        if chat not in self._positions:
            self._positions[chat] = int(await self._inlet.recall(f"cursor:{chat}") or 0)
        return max(self._positions[chat], self._floor)

    async def advance(self, chat: str, position: int) -> None:
        """All of this chat's messages up to here are stored."""
        if position > await self.position(chat):
            await _remember(self._inlet, f"cursor:{chat}", str(position))
            self._positions[chat] = position

    async def advance_all(self, position: int) -> None:
        """As `advance`, for every chat."""
        await self.load()
        if position > self._floor:
            await _remember(self._inlet, "floor", str(position))
            self._floor = position


async def _remember(inlet: Inlet, key: str, value: object) -> None:
    with suppress(StoreError):
        await inlet.remember(key, value)
