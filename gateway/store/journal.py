"""Who created, forked, rebound, archived or deleted a session, and how that went."""

import time
from dataclasses import dataclass
from sqlite3 import Connection


@dataclass(frozen=True, slots=True)
class Entry:
    at: float
    action: str
    session: str
    cause: str
    outcome: str


def add(db: Connection, action: str, session: str, cause: str, outcome: str = "done") -> None:
    db.execute(
        "INSERT INTO journal (at, action, session, cause, outcome) VALUES (?, ?, ?, ?, ?)",
        (time.time(), action, session, cause, outcome),
    )


def finish(db: Connection, action: str, session: str, outcome: str = "done") -> None:
    db.execute(
        "UPDATE journal SET outcome = ? WHERE outcome = 'started' AND action = ? AND session = ?",
        (outcome, action, session),
    )


def unfinished(db: Connection, action: str) -> list[str]:
    query = "SELECT DISTINCT session FROM journal WHERE outcome = 'started' AND action = ?"
    return [row[0] for row in db.execute(query, (action,))]


def latest(db: Connection, limit: int) -> list[Entry]:
    query = "SELECT at, action, session, cause, outcome FROM journal ORDER BY id DESC LIMIT ?"
    return [Entry(**row) for row in db.execute(query, (limit,))][::-1]
