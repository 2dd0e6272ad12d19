"""Silent text is not worth a push. It is held, and joins the chat's next request at no cost."""

from gateway.api import Inlet, RecentValues, utf16_length
from gateway_line.outbound import MAX_UNITS

_MAX_CHATS = 100
_MAX_CARRIED = 20


class HeldNotices:
    """Each method raises `StoreError` if they have yet to be read, and cannot be."""

    def __init__(self, inlet: Inlet) -> None:
        self._held = RecentValues(inlet, "held notices", _MAX_CHATS)  # By chat.
        #: By the key of the message that took them along, whose next attempt must be the same.
        self._carried = RecentValues(inlet, "carried notices", _MAX_CARRIED)

    async def chats(self) -> list[str]:
        return list(await self._held.all())

    async def hold(self, chat: str, text: str) -> bool:
        """Whether there was room. All of a chat's notices make one text."""
        held = (await self._held.all()).get(chat, "")
        joined = held if held.endswith(text) else f"{held}\n\n{text}".lstrip("\n")
        if fits := utf16_length(joined) <= MAX_UNITS:
            await self._held.put({chat: joined})
        return fits

    async def take(self, chat: str, key: str, *, again: bool = False) -> str:
        """What goes ahead of the message with this key, if anything."""
        if (carried := (await self._carried.all()).get(key, "")) or again:
            return carried
        if held := (await self._held.all()).get(chat, ""):
            await self._carried.put({key: held})
            await self._held.put({chat: None})
        return held
