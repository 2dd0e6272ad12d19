"""Keeping the index in step with the notes. All of this blocks, and belongs to one thread."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from gateway_memory.changes import ChangeScanner, Stamp
from gateway_memory.folder import Folder, name_of
from gateway_memory.index import Index, discard
from gateway_memory.marks import Marks, holds
from gateway_memory.notes import SUFFIX, Entry, Note

log = logging.getLogger(__name__)

T = TypeVar("T")


class Indexer:
    """Answers each query from an index that it has just brought up to date."""

    def __init__(self, root: Path, index_file: Path, marks: Marks) -> None:
        self._root, self._file, self._stored_marks = root, index_file, marks
        self._index: Index | None = None
        self._scanners: dict[str, ChangeScanner] = {}
        self._marks: dict[str, dict[str, int]] = {}
        self._unreadable: dict[Note, str] = {}

    def search(self, owners: Sequence[str], question: str, limit: int) -> list[Entry]:
        return self._query(owners, lambda index: index.search(owners, question, limit))

    def latest(self, owners: Sequence[str], limit: int) -> tuple[list[Entry], int]:
        """The notes changed last, and how many there are in all."""
        return self._query(owners, lambda index: (index.latest(owners, limit), index.count(owners)))

    def rebuild(self, owners: Sequence[str]) -> tuple[int, dict[str, str]]:
        """How many notes there are, and the reason for each file that could not be read."""
        self._discard()
        count = self._query(owners, lambda index: index.count(owners))
        return count, self.unreadable(owners)

    def unreadable(self, owners: Sequence[str]) -> dict[str, str]:
        """By path, why the latest query could not read a file."""
        return {note.path: why for note, why in self._unreadable.items() if note.owner in owners}

    def close(self) -> None:
        if self._index:
            self._index.db.close()
        self._index, self._scanners, self._marks, self._unreadable = None, {}, {}, {}

    def _discard(self) -> None:
        self.close()
        discard(self._file)

    def _query(self, owners: Sequence[str], query: Callable[[Index], T]) -> T:
        try:
            return query(self._updated_index(owners))
        except sqlite3.DatabaseError as error:
            log.warning("rebuilding %s: %s", self._file, error)
            self._discard()
            return query(self._updated_index(owners))

    def _updated_index(self, owners: Sequence[str]) -> Index:
        self._index = self._index or Index(self._file)
        try:
            with self._index.db:
                for owner in owners:
                    self._update(self._index, owner)
        except BaseException:
            self.close()  # The index was rolled back, so the scanners are ahead of it.
            raise
        return self._index

    def _update(self, index: Index, owner: str) -> None:
        folder = Folder(self._root / owner)
        if owner not in self._scanners:
            indexed = {name + SUFFIX: stamp for name, stamp in index.stamps(owner).items()}
            self._scanners[owner] = ChangeScanner(folder.path, indexed)
        changed = self._scanners[owner].scan()
        if (marks := self._stored_marks.load(owner)) != self._marks.get(owner):
            self._marks[owner] = marks
            index.mark(owner, marks)
        for path, stamp in sorted(changed.items()):
            if name := name_of(path):
                self._index_note(index, folder, Note(owner, name), stamp)

    def _index_note(self, index: Index, folder: Folder, note: Note, stamp: Stamp) -> None:
        self._unreadable.pop(note, None)
        try:
            text, status = folder.read(note.name)
        except OSError as error:
            index.remove(note)
            if not isinstance(error, FileNotFoundError):
                self._unreadable[note] = error.strerror or str(error)
                log.warning("cannot index %s: %s", note.path, self._unreadable[note])
        else:
            stale = holds(self._marks[note.owner], note.name, status.st_mtime_ns)
            index.put(note, text, stamp, status.st_mtime_ns, stale=stale)
