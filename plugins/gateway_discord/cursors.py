"""How far each chat has been read. Discord takes no acknowledgement, so we keep count ourselves.

The keys "floor", "dms", "threads" and "cursor:<chat>" are stored, and must keep their spelling.
"""

import asyncio
from contextlib import suppress

from gateway.api import Inlet, Sender, StoreError

_EPOCH = 1_420_070_400
_MAX_STRANGER_DMS = 200
_MAX_THREADS = 100


def snowflake(at: float) -> int:
    """The greatest id that Discord could have made by this time."""
    return (int((at - _EPOCH) * 1000) + 1 << 22) - 1


def created_at(snowflake: str) -> float:
    """The time at which Discord made this id."""
    return (int(snowflake) >> 22) / 1000 + _EPOCH


class Cursors:
    """The cursors, and the chats that Discord does not name on connecting: DMs and old threads."""

    def __init__(self, inlet: Inlet, now: float) -> None:
        self._inlet = inlet
        self._floor = snowflake(now)  #: The least cursor of any chat: nothing older is unread.
        self._positions: dict[str, int] = {}
        self._loaded, self._loading = False, asyncio.Lock()
        self.dms: dict[str, str] = {}  #: The user's id, by the DM's id.
        self.threads: dict[str, str] = {}  #: The server's id, by the thread's id.

    async def load(self) -> None:
        """Not done on creation, since the bot must connect even while the store is unreadable."""
        async with self._loading:
            if self._loaded:
                return
            if (floor := await self._inlet.recall("floor")) is None:
                await self._remember("floor", floor := str(self._floor))
            self._floor = int(floor)
            self.dms = dict(await self._inlet.recall("dms") or ())
            self.threads = dict(await self._inlet.recall("threads") or ())
            self._loaded = True

    async def position(self, chat: str) -> int:
        await self.load()
        if chat not in self._positions:
            self._positions[chat] = int(await self._inlet.recall(f"cursor:{chat}") or 0)
        return max(self._positions[chat], self._floor)

    async def advance(self, chat: str, message_id: str) -> None:
        if int(message_id) > await self.position(chat):
            await self._remember(f"cursor:{chat}", message_id)
            self._positions[chat] = int(message_id)

    async def advance_all(self, floor: int) -> None:
        await self.load()
        if floor > self._floor:
            await self._remember("floor", str(floor))
            self._floor = floor

    async def add_dm(self, chat: str, user: str) -> None:
        """Strangers' DMs are kept too, as they may be paired before they write again."""
        await self.load()
        if chat not in self.dms:
            self.dms[chat] = user
            strangers = [c for c, u in self.dms.items() if not self._inlet.allows(Sender(u, ""))]
            for stale in strangers[:-_MAX_STRANGER_DMS]:
                del self.dms[stale]
            await self._remember("dms", list(self.dms.items()))

    async def add_thread(self, chat: str, guild: str) -> None:
        await self.load()
        if chat not in self.threads:
            self.threads[chat] = guild
            for stale in list(self.threads)[:-_MAX_THREADS]:
                del self.threads[stale]
            await self._remember("threads", list(self.threads.items()))

    async def _remember(self, key: str, value: object) -> None:
        """A failing store must hold up no message here. The inlet stores the value later."""
        with suppress(StoreError):
            await self._inlet.remember(key, value)
