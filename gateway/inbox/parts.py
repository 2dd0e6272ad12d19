"""Which messages are parts of one: an album, a split paste, or forwards and their comment."""

from collections import deque
from dataclasses import replace

from gateway.contract.messages import Incoming
from gateway.contract.views import Address
from gateway.store import inbox
from gateway.store.database import Connection

#: The most seconds between the sending of two parts. Telegram's dates are whole seconds.
_MAX_GAP = 2
_ALBUM_WAIT = 2.0
_PART_WAIT = 1.0


def is_forward(message: Incoming) -> bool:
    return message.forwarded_from is not None


def follows(last: Incoming, message: Incoming) -> bool:
    """Whether `message` is the next part. A comment may come before its forwards, or after."""
    if message.sender.id != last.sender.id or message.revision or last.revision:
        return False
    if last.album is not None and message.album == last.album:
        return True
    linked = last.continues or is_forward(last) or is_forward(message)
    return linked and abs(message.sent_at - last.sent_at) <= _MAX_GAP


def wait_after(message: Incoming) -> float:
    """For how long a further part may be on its way. Nothing waits after an ordinary message."""
    if message.revision:
        return 0
    if message.album:
        return _ALBUM_WAIT
    return _PART_WAIT if message.continues or is_forward(message) else 0


class GroupParts:
    """In a group only one part mentions the bot. This finds the others, before it and after it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        #: The latest parts that a mention may yet claim, by chat and sender. They are not stored.
        self._unclaimed: dict[tuple[Address, str], deque[Incoming]] = {}

    def ending_with(self, channel: str, message: Incoming) -> list[Incoming]:
        """A message for the bot, behind those of its earlier parts that mentioned nobody."""
        at = Address(channel, message.parent or message.chat)
        earlier = self._unclaimed.get((at, message.sender.id))
        if not (earlier and follows(earlier[-1], message)):
            return [message]
        return [*(_addressed_like(message, part) for part in earlier), message]

    def claim(self, db: Connection, at: Address, message: Incoming) -> Incoming | None:
        """A message that mentions nobody, as the next part of one for the bot if it is that."""
        last = inbox.latest_from(db, at, message.sender.id)
        if last and isinstance(last.body, Incoming) and follows(last.body, message):
            return _addressed_like(last.body, message)
        key = at, message.sender.id
        earlier = self._unclaimed.pop(key, None)
        if wait_after(message):
            if not (earlier and follows(earlier[-1], message)):
                earlier = deque(maxlen=self._limit)
            earlier.append(message)
            self._unclaimed[key] = earlier
        return None


def _addressed_like(addressed: Incoming, part: Incoming) -> Incoming:
    """The mention may have opened a thread, which the other parts then belong in too."""
    return replace(
        part,
        addressed=True,
        chat=addressed.chat,
        parent=addressed.parent,
        threaded=addressed.threaded,
        quotable=part.quotable and part.chat == addressed.chat,
    )
