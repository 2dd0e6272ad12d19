"""A service's output on disk."""

import asyncio
import logging
import os
from contextlib import suppress
from pathlib import Path

from gateway.host.paths import open_private

ROTATE_AT = 25 << 20
_CHUNK = 1 << 20

log = logging.getLogger(__name__)


class Log:
    """The current file and the one before it, each named for the offset at which it starts.

    Offsets only ever grow, so a reader's cursor holds through rotations and restarts. What the
    disk refuses is dropped: a full disk should not stall a server.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._starts = sorted(int(path.stem) for path in directory.glob("[0-9]*.log"))[-2:] or [0]
        self._rotating = asyncio.Lock()
        self._failing = False
        self.end = self._starts[-1]
        self._measure()

    @property
    def start(self) -> int:
        return self._starts[0]

    @property
    def rotating(self) -> bool:
        return self._rotating.locked()

    def open(self) -> int:
        """Return a descriptor that appends to the current file."""
        return open_private(self._path(self._starts[-1]), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def append(self, data: bytes) -> None:
        if self.end - self._starts[-1] >= ROTATE_AT:
            self.rotate()
        try:
            with os.fdopen(self.open(), "wb", buffering=0) as file:
                self.end += file.write(data)
        except OSError as error:
            self._note_failure(error)
        else:
            self._failing = False

    def rotate(self) -> None:
        if self.end > self._starts[-1]:
            self._begin_file()

    def refresh(self) -> None:
        """Take note of what a child has written straight to the file."""
        if not self.rotating:
            self._measure()

    async def catch_up(self) -> None:
        """As `refresh`, and rotate in place. Only for a log that `append` does not write to."""
        async with self._rotating:
            self._measure()
            if self.end - self._starts[-1] >= ROTATE_AT:
                try:
                    self.end = await asyncio.to_thread(self._copy_and_truncate, self._starts[-1])
                except OSError as error:
                    self._note_failure(error)
                else:
                    self._begin_file()

    async def read(self, start: int, end: int) -> bytes:
        """Return what is still kept of the output between two offsets."""
        data = b""
        async with self._rotating:
            for first, last in zip(self._starts, [*self._starts[1:], self.end], strict=True):
                if (size := min(end, last) - max(start, first)) > 0:
                    with suppress(FileNotFoundError), self._path(first).open("rb") as file:
                        file.seek(max(start - first, 0))
                        data += file.read(size)
        return data

    def _copy_and_truncate(self, start: int) -> int:
        """Move the content aside, and the child's file to the name that comes next. Blocks."""
        path, copy = self._path(start), self._directory / "copy"
        with path.open("r+b", buffering=0) as file, open(copy, "wb", opener=open_private) as kept:
            # Leave a hole for the excess of a child that writes faster than this can copy.
            kept.seek(file.seek(max(path.stat().st_size - 2 * ROTATE_AT, 0)))
            for _ in range(1 + 3 * ROTATE_AT // _CHUNK):
                kept.write(chunk := file.read(_CHUNK))
                if len(chunk) < _CHUNK:
                    break
            file.truncate(0)
            end = start + kept.tell()
        path.rename(self._path(end))
        copy.rename(path)
        return end

    def _begin_file(self) -> None:
        if len(self._starts) > 1:
            asyncio.get_running_loop().run_in_executor(None, _delete, self._path(self._starts[0]))
        self._starts = [self._starts[-1], self.end]

    def _measure(self) -> None:
        with suppress(OSError):
            self.end = self._starts[-1] + self._path(self._starts[-1]).stat().st_size

    def _note_failure(self, error: OSError) -> None:
        if not self._failing:
            log.warning("cannot keep the log in %s: %s", self._directory, error)
        self._failing = True

    def _path(self, start: int) -> Path:
        return self._directory / f"{start:016}.log"


def _delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
