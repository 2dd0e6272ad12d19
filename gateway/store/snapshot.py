"""Copying a database that is in use."""

import sqlite3
from contextlib import closing
from pathlib import Path

LOCK_TIMEOUT = 10.0


def copy_database(source: Path, target: Path) -> None:
    """One consistent state of it, as a single private file. A writer carries on meanwhile."""
    target.touch(0o600, exist_ok=False)
    with closing(open_existing(source)) as live, closing(sqlite3.connect(target)) as copy:
        # `backup` would wait for a lock for ever. A read gives up, and keeps what it has taken.
        live.execute("BEGIN")
        live.execute("SELECT count(*) FROM sqlite_master").fetchall()
        live.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")


def open_existing(path: Path) -> sqlite3.Connection:
    """For reading. Unlike a read-only connection, this one leaves no side files behind."""
    db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=LOCK_TIMEOUT)
    db.execute("PRAGMA query_only = ON")
    return db
