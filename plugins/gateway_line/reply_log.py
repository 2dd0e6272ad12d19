"""Which messages were tried as replies. LINE cannot tell a repeat of one, so this is stored."""

import time

from gateway.api import Inlet, RecentValues

#: In place of a token: a reply may have arrived, and there is no token left to find out with.
UNKNOWN = "unknown"

_KEPT = 100


class ReplyLog:
    """Each method raises `StoreError` if the log has yet to be read, and cannot be."""

    def __init__(self, inlet: Inlet) -> None:
        self._entries = RecentValues(inlet, "replies", _KEPT)  # A time, a space and a token.

    async def note(self, key: str, token: str) -> None:
        """An empty `token` says that the attempt had no effect."""
        await self._entries.put({key: f"{time.time()} {token}"})

    async def token(self, key: str, since: float) -> str:
        """What was noted for a message that has been in doubt `since` then."""
        entries = await self._entries.all()
        if key in entries:
            return entries[key].partition(" ")[2]
        times = [float(entry.partition(" ")[0]) for entry in entries.values()]
        may_be_forgotten = len(times) == _KEPT and times[0] >= since
        return UNKNOWN if may_be_forgotten else ""
