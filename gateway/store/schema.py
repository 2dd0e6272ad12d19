"""Numbered migrations, for the core's tables and for each plugin's."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.version import Version

CORE = "gateway"
OLDEST_SQLITE = "3.28"
NEWER_SQLITE = "Install the gateway with a Python that has a newer one, such as uv's or conda's."


class SchemaError(Exception):
    """The stored data cannot be used, and was left as it is."""


def outdated_sqlite() -> str | None:
    """What is wrong, if this Python's SQLite cannot run the gateway's statements."""
    if Version(sqlite3.sqlite_version) >= Version(OLDEST_SQLITE):
        return None
    return (
        f"This Python has SQLite {sqlite3.sqlite_version}, "
        f"and the gateway needs {OLDEST_SQLITE} or newer."
    )


def core_migrations() -> list[str]:
    return [file.read_text() for file in sorted(Path(__file__).parent.glob("migrations/*.sql"))]


def version(db: sqlite3.Connection, owner: str) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'schema_versions'").fetchone():
        return 0
    row = db.execute("SELECT version FROM schema_versions WHERE owner = ?", (owner,)).fetchone()
    return int(row[0]) if row else 0


def migrate(db: sqlite3.Connection, owner: str, scripts: Sequence[str]) -> None:
    """Run the scripts that have not run yet. The caller's transaction makes it all or nothing."""
    if fault := outdated_sqlite():
        raise SchemaError(f"{fault} {NEWER_SQLITE}")
    found = version(db, owner)
    if found > len(scripts):
        raise SchemaError(
            f"the tables of {owner} are at version {found}, and this release knows only "
            f"{len(scripts)}: upgrade it, or restore a backup"
        )
    for number, script in enumerate(scripts[found:], found + 1):
        try:
            for statement in _statements(script):
                db.execute(statement)
        except sqlite3.Error as error:
            raise SchemaError(f"migration {number} of {owner} failed: {error}") from error
        db.execute("CREATE TABLE IF NOT EXISTS schema_versions (owner TEXT PRIMARY KEY, version)")
        db.execute("INSERT OR REPLACE INTO schema_versions VALUES (?, ?)", (owner, number))


def is_from_later_release(db: sqlite3.Connection) -> bool:
    return version(db, CORE) > len(core_migrations())


def corruption(db: sqlite3.Connection) -> str | None:
    """The first fault that SQLite finds in the file."""
    found: str = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    return None if found == "ok" else found


def check_bindings(db: sqlite3.Connection) -> None:
    """Refuse data in which it is unclear who holds an agent's conversation."""
    shared = db.execute(
        "SELECT resume_id, group_concat(id, ' and ') FROM sessions NOT INDEXED"
        " WHERE resume_id IS NOT NULL GROUP BY backend, home, resume_id HAVING count(*) > 1"
    ).fetchone()
    if shared:
        raise SchemaError(f"sessions {shared[1]} all claim the conversation {shared[0]}")
    partial = db.execute(
        "SELECT id, resume_id FROM sessions"
        " WHERE resume_id IS NOT NULL AND (backend IS NULL OR home IS NULL)"
    ).fetchone()
    if partial:
        raise SchemaError(f"session {partial[0]} claims conversation {partial[1]} of no agent")


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, so a script is run one statement at a time."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
