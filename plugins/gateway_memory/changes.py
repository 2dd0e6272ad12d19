"""Which files of a folder have changed, without looking at each.

Linux queues an inotify event before the write that causes it returns, so reading the queue just
before a search misses nothing. Watcher libraries deliver from a thread, a little later.
"""

import ctypes
import errno
import io
import logging
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger(__name__)

_EVENT = struct.Struct("iIII")
_OF_FILES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200  # Written, touched, moved, made, deleted.
_OF_ITSELF = 0x400 | 0x800  # The watched directory was deleted, or moved.
_LOST_TRACK = _OF_ITSELF | 0x2000 | 0x4000 | 0x8000  # Or unmounted, overflowed, no longer watched.
_IS_DIRECTORY = 0x40000000


class Changes:
    """Call `restart`, `watch` each directory before listing it, and then `take` what happens."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._identity: tuple[int, int] | None = None
        self._queue: io.FileIO | None = None
        self._prefixes: dict[int, str] = {}
        self._warned = False

    def restart(self) -> None:
        self.close()
        self._identity = _identity(self._root)
        if sys.platform == "linux" and self._identity:
            self._libc = ctypes.CDLL(None, use_errno=True)
            descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if descriptor < 0:
                self._give_up()
            else:
                self._queue = io.FileIO(descriptor)

    def watch(self, directory: Path, prefix: str) -> None:
        if not self._queue:
            return
        mask = _OF_FILES | _OF_ITSELF
        watch = self._libc.inotify_add_watch(self._queue.fileno(), os.fsencode(directory), mask)
        if watch >= 0:
            self._prefixes[watch] = prefix
        elif not prefix or ctypes.get_errno() not in (errno.ENOENT, errno.EACCES):
            self._give_up()

    def take(self) -> set[str] | None:
        """The paths changed since the last call, or None if only a scan can tell."""
        if not self._queue or _identity(self._root) != self._identity:
            return None
        paths = set()
        for watch, mask, name in _events(self._queue):
            if mask & (_LOST_TRACK | _IS_DIRECTORY):
                return None
            paths.add(self._prefixes[watch] + name)
        return paths

    def close(self) -> None:
        if self._queue:
            self._queue.close()
        self._queue, self._prefixes = None, {}

    def _give_up(self) -> None:
        if not self._warned:
            reason = os.strerror(ctypes.get_errno())
            log.warning(
                "cannot watch %s (inotify: %s), so each search scans it", self._root, reason
            )
        self._warned = True
        self.close()


def _events(queue: io.FileIO) -> Iterator[tuple[int, int, str]]:
    while data := queue.read(2**16):
        end = 0
        while end < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, end)
            end += _EVENT.size + length
            yield watch, mask, os.fsdecode(data[end - length : end].rstrip(b"\0"))


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
