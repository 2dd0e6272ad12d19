"""Splitting a stream of bytes into lines, wherever the chunks happen to end."""

import logging
import re
from collections.abc import Iterator

log = logging.getLogger(__name__)

MAX_LINE = 24 * 2**20
_BATCH = re.compile(rb"(?:[^\n]*+\n){1,200}+|[^\n]++")


def in_batches(data: bytes) -> Iterator[bytes]:
    """`data` in pieces that each have few enough lines to be decoded without a noticeable pause."""
    return (match[0] for match in _BATCH.finditer(data))


class LineSplitter:
    def __init__(self, offset: int, longest: int = MAX_LINE) -> None:
        #: Where to read on from after a restart: the end of what needs no second look.
        self.offset = offset
        self.received = offset
        self._longest = longest
        self._pieces: list[bytes] = []
        self._skipping = False

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that `data` completes. Blank lines and overlong ones are left out."""
        lines = []
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._add(end)
            if (line := b"".join(self._pieces)).strip():
                lines.append(line)
            self.offset = self.received = self.received + 1
            self._pieces, self._skipping = [], False
        self._add(rest)
        return lines

    def _add(self, piece: bytes) -> None:
        self.received += len(piece)
        if not self._skipping and self.received - self.offset > self._longest:
            log.error("skipping a line of output longer than %d bytes", self._longest)
            self._pieces, self._skipping = [], True
        if self._skipping:
            self.offset = self.received
        else:
            self._pieces.append(piece)
