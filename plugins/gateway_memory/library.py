"""The index, kept in step with the notes. It blocks, and belongs to one thread."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from gateway_memory import marks
from gateway_memory.changes import Changes
from gateway_memory.folder import Folder, name_of
from gateway_memory.index import Index, discard, stamp
from gateway_memory.notes import Entry, Note

log = logging.getLogger(__name__)

T = TypeVar("T")


class Library:
    def __init__(self, root: Path, index_file: Path) -> None:
        self._root, self._file = root, index_file
        self._index: Index | None = None
        self._changes: dict[str, Changes] = {}
        self._marks: dict[str, dict[str, int]] = {}
        self._unreadable: dict[Note, str] = {}

    def search(self, tiers: Sequence[str], question: str, limit: int) -> list[Entry]:
        return self._ask(tiers, lambda index: index.search(tiers, question, limit))

    def latest(self, tiers: Sequence[str], limit: int) -> tuple[list[Entry], int]:
        """The notes changed last, and how many there are in all."""
        return self._ask(tiers, lambda index: (index.latest(tiers, limit), index.count(tiers)))

    def rebuild(self, tiers: Sequence[str]) -> tuple[int, dict[str, str]]:
        """How many notes there are, and the reason for each file that could not be read."""
        self._discard()
        count = self._ask(tiers, lambda index: index.count(tiers))
        return count, {note.path: reason for note, reason in self._unreadable.items()}

    def close(self) -> None:
        for changes in self._changes.values():
            changes.close()
        if self._index:
            self._index.db.close()
        self._index, self._changes, self._marks, self._unreadable = None, {}, {}, {}

    def _discard(self) -> None:
        self.close()
        discard(self._file)

    def _ask(self, tiers: Sequence[str], query: Callable[[Index], T]) -> T:
        try:
            return query(self._fresh(tiers))
        except sqlite3.DatabaseError as error:
            log.warning("rebuilding %s: %s", self._file, error)
            self._discard()
            return query(self._fresh(tiers))

    def _fresh(self, tiers: Sequence[str]) -> Index:
        self._index = self._index or Index(self._file)
        try:
            with self._index.db:
                for tier in tiers:
                    self._catch_up(self._index, tier)
        except BaseException:
            self.close()  # The changes that were taken are lost, so the next search must scan.
            raise
        return self._index

    def _catch_up(self, index: Index, tier: str) -> None:
        folder = Folder(self._root / tier)
        changes = self._changes.setdefault(tier, Changes(folder.path))
        paths = changes.take()
        if paths is None:
            changes.restart()
            known = index.stamps(tier)
            found = {name: stamp(status) for name, status in folder.scan(changes.watch)}
            names = {name for name, _ in known.items() ^ found.items()}
        else:
            names = set(filter(None, map(name_of, paths)))
        if paths is None or marks.FILE in paths:
            marked = marks.load(folder.path)
            if marked != self._marks.get(tier):
                self._marks[tier] = marked
                index.mark(tier, marked)
        for name in sorted(names):
            self._read(index, folder, Note(tier, name))

    def _read(self, index: Index, folder: Folder, note: Note) -> None:
        self._unreadable.pop(note, None)
        try:
            text, status = folder.read(note.name)
        except OSError as error:
            index.remove(note)
            if not isinstance(error, FileNotFoundError):
                self._unreadable[note] = error.strerror or str(error)
                log.warning("cannot index %s: %s", note.path, self._unreadable[note])
        else:
            stale = self._marks[note.tier].get(note.name) == status.st_mtime_ns
            index.put(note, text, status, stale=stale)
