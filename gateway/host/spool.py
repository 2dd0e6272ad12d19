"""A child's stdout, kept on disk until its reader is done with it."""

import asyncio
import logging
import os
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.host.errors import HostError
from gateway.host.handover import SavedSpool
from gateway.host.paths import open_private

_SEGMENT = 1 << 20
_RETRY_INTERVAL = 0.5

log = logging.getLogger(__name__)


class Spool:
    """A stream of bytes in segment files, each named for the offset at which it starts.

    Nothing is synced: the page cache outlives the host, and is quick enough for the event loop.
    What the disk refuses is held in memory, where it can be read, until the disk takes it.
    """

    def __init__(self, directory: Path, limit: float) -> None:
        self.on_flow: Callable[[bool], None] = lambda flowing: None
        """Told when the writer should pause, and when it may go on."""
        self._directory = directory
        self._limit = limit
        self._starts = sorted(int(path.stem) for path in directory.glob("[0-9]*.out"))
        self._stored = 0
        if self._starts:
            self._stored = self._starts[-1] + self._path(self._starts[-1]).stat().st_size
        self._trimmed = self._starts[0] if self._starts else 0
        self._held = bytearray()
        self._retry: asyncio.TimerHandle | None = None
        self.flowing = True
        self.error: str | None = None  #: Why the disk refuses what is held.
        self.written_at: float | None = None

    @property
    def end(self) -> int:
        return self._stored + len(self._held)

    def append(self, data: bytes) -> None:
        self._held += data
        self.written_at = time.time()
        if self._retry is None:
            self._store()

    def read(self, offset: int, limit: int) -> bytes:
        """Return up to `limit` bytes from `offset`, and at least one if there are any."""
        if offset >= self._stored:
            skip = offset - self._stored
            return bytes(self._held[skip : skip + limit])
        if offset < self._starts[0]:
            raise HostError(f"output before offset {self._starts[0]} was trimmed", "bad_offset")
        index = bisect_right(self._starts, offset) - 1
        try:
            with self._path(self._starts[index]).open("rb", buffering=0) as segment:
                segment.seek(offset - self._starts[index])
                data = segment.read(min(limit, self._stored - offset))
        except OSError as error:
            raise HostError(f"cannot read the spool: {error}", "spool_damaged") from error
        if not data:
            raise HostError(f"the spool in {self._directory} has a gap", "spool_damaged")
        return data

    def trim(self, offset: int) -> None:
        """Delete the segments that end by `offset`, but not the last: it records the end."""
        self._trimmed = max(self._trimmed, min(offset, self.end))
        while len(self._starts) > 1 and self._starts[1] <= self._trimmed:
            with suppress(OSError):
                self._path(self._starts.pop(0)).unlink()
        self._regulate()

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()

    def hand_over(self) -> SavedSpool:
        held = bytes(self._held)
        return SavedSpool(self._starts, self._stored, self._trimmed, held, self.written_at)

    def take_over(self, saved: SavedSpool) -> None:
        self._starts, self._stored, self._trimmed = saved.starts, saved.stored, saved.trimmed
        self._held, self.written_at = bytearray(saved.held), saved.written
        self._store()

    def _store(self) -> None:
        try:
            while self._held:
                self._write_some()
        except OSError as error:
            if self._retry is None:
                log.warning("holding output until %s can be written: %s", self._directory, error)
            self.error = error.strerror
            self._retry = asyncio.get_running_loop().call_later(_RETRY_INTERVAL, self._store)
        else:
            self._retry = self.error = None
        self._regulate()

    def _write_some(self) -> None:
        fresh = not self._starts or self._stored - self._starts[-1] >= _SEGMENT
        start = self._stored if fresh else self._starts[-1]
        descriptor = open_private(self._path(start), os.O_WRONLY | os.O_CREAT)
        try:
            if os.fstat(descriptor).st_size < self._stored - start:
                # The segment was cut short. Writing past its end would hide the gap under zeros.
                self._starts.append(self._stored)
                return
            written = os.pwrite(descriptor, self._held, self._stored - start)
        finally:
            os.close(descriptor)
        if fresh:
            self._starts.append(start)
        self._stored += written
        del self._held[:written]

    def _regulate(self) -> None:
        flowing = not self._held and self.end - self._trimmed < self._limit
        if flowing != self.flowing:
            self.flowing = flowing
            self.on_flow(flowing)

    def _path(self, start: int) -> Path:
        return self._directory / f"{start:016}.out"
