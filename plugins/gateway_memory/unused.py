"""Finding the notes that nobody uses. All of this blocks."""

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gateway_memory import front_matter
from gateway_memory.folder import name_of
from gateway_memory.notes import Note

_IMPORTANCE_TO_KEEP = 7
_FRONT_MATTER_LIMIT = 2**16


@dataclass(frozen=True, slots=True)
class UnusedNote:
    note: Note
    modified_ns: int
    used_at: float


def find(folder: Path, retrieved: Mapping[str, float], cutoff: float) -> list[UnusedNote]:
    """The notes in an owner's folder that were neither changed nor retrieved after `cutoff`."""
    found = []
    for note, file in _notes(folder):
        with contextlib.suppress(OSError):  # The file has just gone, or cannot be read.
            status = file.lstat()
            used_at = max(status.st_mtime, retrieved.get(note.path, 0))
            unused = used_at <= cutoff and stat.S_ISREG(status.st_mode)
            if unused and not note.is_core and not _is_kept(file):
                found.append(UnusedNote(note, status.st_mtime_ns, used_at))
    return sorted(found, key=lambda unused: (unused.used_at, unused.note.name))


def _notes(folder: Path) -> Iterator[tuple[Note, Path]]:
    for directory, inside, files in os.walk(folder):
        inside[:] = [name for name in inside if not name.startswith(".")]
        for file in (Path(directory, name) for name in files):
            if name := name_of(file.relative_to(folder).as_posix()):
                yield Note(folder.name, name), file


def _is_kept(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(_FRONT_MATTER_LIMIT)
    return front_matter.is_pinned(text) or front_matter.importance(text) >= _IMPORTANCE_TO_KEEP
