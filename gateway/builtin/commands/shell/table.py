"""The table `shell_commands`: what has been begun, and what still owes its chat an answer."""

import time
from sqlite3 import Connection


def begin(db: Connection, command_id: str, session: str, command: str) -> bool:
    """Whether the id is new."""
    query = "INSERT OR IGNORE INTO shell_commands VALUES (?, ?, ?, ?)"
    return bool(db.execute(query, (command_id, session, command, time.time())).rowcount)


def answered(db: Connection, command_id: str) -> None:
    db.execute("UPDATE shell_commands SET command = NULL WHERE id = ?", (command_id,))


def unanswered(db: Connection) -> list[tuple[str, str, str]]:
    """The id, session and text of each."""
    query = "SELECT id, session, command FROM shell_commands WHERE command IS NOT NULL"
    return [tuple(row) for row in db.execute(query)]


def session_of(db: Connection, command_id: str) -> str | None:
    row = db.execute("SELECT session FROM shell_commands WHERE id = ?", (command_id,)).fetchone()
    return row[0] if row else None
