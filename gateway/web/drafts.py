"""The text that an agent is writing for a caller, and how much of it the caller has."""

import re
import zlib
from collections.abc import Iterator

from gateway.sessions.views import TurnText
from gateway.web.responses import HttpError

_SURELY_WHOLE = 1000  # A session keeps only the end of a long draft, but more than this.
_LONGEST = 1_000_000
_POSITION = re.compile(r"([0-9]{1,9})-([0-9a-f]{8})")

END = "end"


class Drafts:
    """Each session's current block of text, from its first word.

    After a restart the beginning of a long one is unknown, until the agent has finished it.
    """

    def __init__(self) -> None:
        self._whole: dict[str, str] = {}

    def note(self, session: str, turn: TurnText | None, streamed: str) -> None:
        known = self._whole.pop(session, None)
        if turn and len(turn.draft) < _SURELY_WHOLE:
            self._whole[session] = turn.draft
        elif turn and known is not None and len(known) < _LONGEST:
            grown = known + streamed
            if grown.endswith(turn.draft):
                self._whole[session] = grown

    def text(self, session: str, turn: TurnText) -> str:
        return self._whole.get(session, "") if turn.draft else turn.last_text


class Cursor:
    """What a caller has of the text. An event's id is its length and checksum, so any gateway
    can tell where to go on, with nothing stored for the stream."""

    def __init__(self, last_event_id: str) -> None:
        position = _POSITION.fullmatch(last_event_id or "0-00000000")
        if not position:
            raise HttpError(400, "Last-Event-ID is not an id from this stream.")
        self._length, self._checksum = int(position[1]), int(position[2], 16)
        #: Unknown on a resumed stream, until a text has been seen to begin with it.
        self._sent: str | None = None if self._length else ""

    @property
    def position(self) -> str:
        return f"{self._length}-{self._checksum:08x}"

    def advance(self, text: str, *, final: bool = False) -> Iterator[tuple[str, dict[str, str]]]:
        """The events that bring the caller to `text`. `position` moves on with each."""
        text = text.strip()
        may_catch_up = self._sent is None or self._sent.startswith(text)
        if len(text) < self._length and may_catch_up and not final:
            return
        if len(text) < self._length or _checksum(text[: self._length]) != self._checksum:
            self._move_to("")
            yield "reset", {}
        rest = text[self._length :]
        self._move_to(text)
        if rest:
            yield "delta", {"text": rest}

    def _move_to(self, text: str) -> None:
        self._sent, self._length, self._checksum = text, len(text), _checksum(text)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
