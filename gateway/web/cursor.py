"""How much a caller has of the text that an agent is writing."""

import re
import zlib
from collections.abc import Iterator

from gateway.web.responses import HttpError

_POSITION = re.compile(r"([0-9]{1,9})-([0-9a-f]{8})")

END = "end"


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
