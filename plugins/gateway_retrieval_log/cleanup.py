"""Marking notes that nobody uses. Each folder gets a list of marks; no note is touched."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

_MARKS_FILE = ".stale.json"
_IMPORTANCE_TO_KEEP = 7
_FRONT_MATTER_LIMIT = 2**16
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_PINNED = re.compile(r"""^pinned:[ \t]*["']?(true|yes|on)\b""", re.MULTILINE | re.IGNORECASE)
_IMPORTANCE = re.compile(r"""^importance:[ \t]*["']?(\d{1,3})\b""", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class StaleNote:
    name: str
    modified_ns: int
    used_at: float


def find(folder: Path, retrieved: Mapping[str, float], cutoff: float) -> list[StaleNote]:
    """The notes in a folder that were neither changed nor retrieved after `cutoff`."""
    found = []
    for file in _markdown_files(folder):
        name = file.relative_to(folder).as_posix().removesuffix(".md")
        with contextlib.suppress(OSError):  # The file has just gone, or cannot be read.
            status = file.lstat()
            used_at = max(status.st_mtime, retrieved.get(f"{folder.name}/{name}.md", 0))
            unused = used_at <= cutoff and stat.S_ISREG(status.st_mode)
            if unused and name != "core" and not _is_kept(file):
                found.append(StaleNote(name, status.st_mtime_ns, used_at))
    return sorted(found, key=lambda note: (note.used_at, note.name))


def mark(folder: Path, stale: list[StaleNote]) -> None:
    """Replace a folder's list of marks, all or nothing."""
    if not stale:
        (folder / _MARKS_FILE).unlink(missing_ok=True)
        return
    draft = folder / f"{_MARKS_FILE}.draft"
    draft.unlink(missing_ok=True)
    with draft.open("x") as file:
        json.dump({note.name: note.modified_ns for note in stale}, file, indent=0)
    draft.replace(folder / _MARKS_FILE)


def _markdown_files(folder: Path) -> Iterator[Path]:
    for directory, inside, files in os.walk(folder):
        inside[:] = [name for name in inside if not name.startswith(".")]
        yield from (Path(directory, f) for f in files if f.endswith(".md") and f[0] != ".")


def _is_kept(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        front = _FRONT_MATTER.match(stream.read(_FRONT_MATTER_LIMIT))
    if not front:
        return False
    importance = _IMPORTANCE.search(front[1])
    return bool(
        _PINNED.search(front[1]) or (importance and int(importance[1]) >= _IMPORTANCE_TO_KEEP)
    )
