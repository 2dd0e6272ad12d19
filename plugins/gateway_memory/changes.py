"""Which files of a folder have changed, found by a `stat` of each.

A search must see the edit made just before it, and a file watcher reports a little later. Looking
takes a few microseconds a file, and also works on a network file system.
"""

import os
import stat
import time
from collections.abc import Mapping
from pathlib import Path

from gateway_memory.notes import is_name

#: What differs once a file has changed: its inode, size, and times of modification and change.
Stamp = tuple[int, ...]

#: For a file that could still change without its times showing it. It equals no real stamp.
UNSURE: Stamp = ()

_CLOCK_TICK_NS = 10**8
_COARSE_CLOCK_TICK_NS = 2 * 10**9  # For a file system that keeps whole seconds only.
_OPEN_SUBDIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class ChangeScanner:
    """Compares a folder with its last scan, or at first with `known`. Paths are relative to it."""

    def __init__(self, folder: Path, known: Mapping[str, Stamp]) -> None:
        self._folder = folder
        self._known = known

    def scan(self) -> dict[str, Stamp]:
        """The files that are new, changed or gone, each with the stamp to remember it by."""
        now, known = time.time_ns(), self._known
        found = _stamps(self._folder)
        changed = {
            path: UNSURE if _is_recent(stamp, now) else stamp
            for path, stamp in found.items()
            if known.get(path) != stamp
        }
        found |= changed
        self._known = found
        return changed | dict.fromkeys(known.keys() - found.keys(), UNSURE)


def _is_recent(stamp: Stamp, now: int) -> bool:
    changed_at = stamp[-1]
    return abs(now - changed_at) <= (
        _CLOCK_TICK_NS if changed_at % 10**9 else _COARSE_CLOCK_TICK_NS
    )


def _stamps(folder: Path) -> dict[str, Stamp]:
    stamps: dict[str, Stamp] = {}
    try:
        directory = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return stamps
    _walk(directory, "", stamps)
    return stamps


def _walk(directory: int, prefix: str, stamps: dict[str, Stamp]) -> None:
    """Add the plain files below a directory, and close it. No link is followed.

    Every search runs this loop for every note. Paths relative to the open directory make it
    quicker than `os.scandir`.
    """
    try:
        for name in os.listdir(directory):
            try:
                status = os.lstat(name, dir_fd=directory)
                if stat.S_ISREG(status.st_mode):
                    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    stamps[prefix + name] = stamp
                elif stat.S_ISDIR(status.st_mode) and is_name(prefix + name):
                    inner = os.open(name, _OPEN_SUBDIRECTORY, dir_fd=directory)
                    _walk(inner, f"{prefix}{name}/", stamps)
            except OSError:  # The entry has just gone, or is closed to us; the others still count.
                continue
    finally:
        os.close(directory)
