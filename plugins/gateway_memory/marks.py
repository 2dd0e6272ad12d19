"""Which notes are marked as stale. All of this blocks. docs/retrieval-log.md describes the file."""

import contextlib
import json
import logging
import threading
from collections.abc import Mapping
from pathlib import Path

from gateway_memory.notes import is_name

log = logging.getLogger(__name__)

_OLD_FILE = ".stale.json"  # Earlier releases kept it among the notes, and so do their backups.
_lock = threading.Lock()  # Not an instance's: a thread may outlast a reload of the plugin.


def times(mark: int) -> tuple[int, int]:
    """The modification times at which a mark holds. A backup keeps only whole seconds."""
    return mark, mark - mark % 10**9


def holds(marks: Mapping[str, int], name: str, modified_ns: int) -> bool:
    return name in marks and modified_ns in times(marks[name])


class Marks:
    """For each owner, when each of its marked notes was last modified."""

    def __init__(self, folder: Path, notes_root: Path) -> None:
        self._folder, self._notes_root = folder, notes_root

    def load(self, owner: str) -> dict[str, int]:
        with _lock:
            for file in (self._file(owner), self._notes_root / owner / _OLD_FILE):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    return _read(file)
        return {}

    def save(self, owner: str, marks: Mapping[str, int]) -> None:
        with _lock:
            self._write(owner, marks)

    def migrate(self) -> None:
        """Move the old files' marks here. A crash leaves both files, and the new one counts."""
        for old in self._notes_root.glob(f"*/{_OLD_FILE}"):
            try:
                with _lock:
                    if not self._file(old.parent.name).exists():
                        self._write(old.parent.name, _read(old))
                    old.unlink()
            except OSError as error:
                log.warning("cannot move %s: %s", old, error)

    def _file(self, owner: str) -> Path:
        return self._folder / f"{owner}.json"

    def _write(self, owner: str, marks: Mapping[str, int]) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        draft = self._folder / f"{owner}.draft"
        draft.write_text(json.dumps(marks, indent=0))
        draft.replace(self._file(owner))


def _read(file: Path) -> dict[str, int]:
    try:
        marks = json.loads(file.read_bytes())
        return {name: int(ns) for name, ns in marks.items() if is_name(name) and 0 <= ns < 2**63}
    except (PermissionError, IsADirectoryError, ValueError, TypeError, AttributeError) as error:
        log.warning("ignoring %s: %s", file, error)
        return {}
