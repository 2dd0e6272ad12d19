"""The search index, in a file of its own. It holds nothing that the notes do not.

The column `tier` is a note's owner.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway_memory import words
from gateway_memory.changes import Stamp
from gateway_memory.marks import times
from gateway_memory.notes import Entry, Note

_VERSION = 2  # An index of any other version is thrown away, so it needs no migrations.
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    tier TEXT NOT NULL,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,
    modified INTEGER NOT NULL,
    stale INTEGER NOT NULL,
    UNIQUE (tier, name)
);
CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
CREATE VIRTUAL TABLE words USING fts5 (name, text, tokenize = 'porter ascii');
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_ENTRY = "id, tier, notes.name, modified, stale"
_OF_OWNERS = "tier IN (SELECT value FROM json_each(?))"


def discard(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


class Index:
    """Changes go inside `with index.db:`."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self.db = db = sqlite3.connect(path)
        try:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(f"PRAGMA journal_size_limit = {4 * 2**20}")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                db.executescript(_SCHEMA)
            elif version != _VERSION:
                raise sqlite3.DatabaseError(f"the index is of version {version}")
        except BaseException:
            db.close()
            raise

    def stamps(self, owner: str) -> dict[str, Stamp]:
        """By name, the stamp that each note's file had when it was indexed."""
        rows = self.db.execute("SELECT name, stamp FROM notes WHERE tier = ?", (owner,))
        return {name: tuple(map(int, stamp.split())) for name, stamp in rows}

    def put(self, note: Note, text: str, stamp: Stamp, modified_ns: int, *, stale: bool) -> None:
        row = self.db.execute(
            "INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?, ?, ?)",
            (self._row(note), note.owner, note.name, " ".join(map(str, stamp)), modified_ns, stale),
        ).lastrowid
        self.db.execute("INSERT OR REPLACE INTO texts VALUES (?, ?)", (row, text))
        self.db.execute(
            "INSERT OR REPLACE INTO words (rowid, name, text) VALUES (?, ?, ?)",
            (row, words.indexed(note.name), words.indexed(text)),
        )

    def remove(self, note: Note) -> None:
        row = self._row(note)
        for table in ("notes", "texts", "words"):
            self.db.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))

    def mark(self, owner: str, marks: Mapping[str, int]) -> None:
        self.db.execute("UPDATE notes SET stale = 0 WHERE tier = ? AND stale", (owner,))
        self.db.executemany(
            "UPDATE notes SET stale = 1 WHERE tier = ? AND name = ? AND modified IN (?, ?)",
            [(owner, name, *times(mark)) for name, mark in marks.items()],
        )

    def search(self, owners: Sequence[str], question: str, limit: int) -> list[Entry]:
        wanted = words.terms(question)
        for query in words.queries(wanted):
            rows = self.db.execute(
                f"SELECT {_ENTRY} FROM words CROSS JOIN notes ON id = words.rowid"
                f" WHERE words MATCH ? AND {_OF_OWNERS}"
                " ORDER BY stale, bm25(words, 3, 1), modified DESC LIMIT ?",
                (query, json.dumps(owners), limit),
            ).fetchall()
            if rows:
                return [self._entry(wanted, *row) for row in rows]
        return []

    def latest(self, owners: Sequence[str], limit: int) -> list[Entry]:
        rows = self.db.execute(
            f"SELECT {_ENTRY} FROM notes WHERE {_OF_OWNERS} ORDER BY modified DESC, name LIMIT ?",
            (json.dumps(owners), limit),
        ).fetchall()
        return [self._entry([], *row) for row in rows]

    def count(self, owners: Sequence[str]) -> int:
        query = f"SELECT count(*) FROM notes WHERE {_OF_OWNERS}"
        return int(self.db.execute(query, (json.dumps(owners),)).fetchone()[0])

    def _row(self, note: Note) -> int | None:
        query = "SELECT id FROM notes WHERE tier = ? AND name = ?"
        found = self.db.execute(query, (note.owner, note.name)).fetchone()
        return int(found[0]) if found else None

    def _entry(
        self, wanted: list[str], row: int, owner: str, name: str, modified: int, stale: int
    ) -> Entry:
        (text,) = self.db.execute("SELECT text FROM texts WHERE id = ?", (row,)).fetchone()
        return Entry(Note(owner, name), modified / 1e9, bool(stale), words.excerpt(text, wanted))
