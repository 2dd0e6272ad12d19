"""Everything that is owed to a chat, in order."""

import time
from dataclasses import dataclass, replace
from sqlite3 import Connection, Row
from typing import Any

from gateway.base import serial
from gateway.contract.messages import Buttons
from gateway.contract.views import Address


@dataclass(frozen=True, slots=True)
class Letter:
    """Text and files to send; or, with `amends`, new text for an earlier letter's message."""

    text: str = ""
    buttons: Buttons = ()
    files: tuple[str, ...] = ()
    silent: bool = False
    reply_to: str | None = None
    key: str | None = None  #: A second letter under the same key is dropped.
    amends: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of `outbox`."""

    id: int
    key: str
    at: Address
    letter: Letter
    state: str
    parts: str | None
    sent: int
    message: str | None
    attempts: int
    unsure_since: float | None
    not_before: float
    error: str | None
    created_at: float
    claimed: bool = False  #: The store already says that an attempt is under way.


def _entry(row: Row) -> Entry:
    values = {
        name: row[name] for name in Entry.__slots__ if name not in ("at", "letter", "claimed")
    }
    at, letter = Address(row["channel"], row["chat"]), serial.load(Letter, row["letter"])
    return Entry(at=at, letter=letter, **values)


def add(db: Connection, key: str, at: Address, letter: Letter, session: str | None) -> None:
    db.execute(
        "INSERT OR IGNORE INTO outbox (key, channel, chat, session, letter, state, created_at)"
        " VALUES (?, ?, ?, ?, ?, 'pending', ?)",
        (key, at.channel, at.chat, session, serial.dump(letter), time.time()),
    )


def head(db: Connection, at: Address) -> Entry | None:
    row = db.execute(
        "SELECT * FROM outbox INDEXED BY outbox_pending"
        " WHERE state = 'pending' AND channel = ? AND chat = ? ORDER BY id LIMIT 1",
        (at.channel, at.chat),
    ).fetchone()
    return _entry(row) if row else None


def claim(db: Connection, at: Address) -> Entry | None:
    """`head`, noting the start of an attempt if it is the letter's first."""
    entry = head(db, at)
    if entry and not (entry.attempts or entry.unsure_since):
        update(db, entry.id, unsure_since=time.time())
        return replace(entry, claimed=True)
    return entry


def by_key(db: Connection, key: str) -> Entry | None:
    row = db.execute("SELECT * FROM outbox WHERE key = ?", (key,)).fetchone()
    return _entry(row) if row else None


def update(db: Connection, entry_id: int, /, **columns: Any) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE outbox SET {assignments} WHERE id = ?", (*columns.values(), entry_id))


def pending_chats(db: Connection) -> list[Address]:
    rows = db.execute(
        "SELECT DISTINCT channel, chat FROM outbox INDEXED BY outbox_pending"
        " WHERE state = 'pending'"
    )
    return [Address(*row) for row in rows]


def unsent(db: Connection, limit: int = -1) -> list[Entry]:
    query = (
        "SELECT * FROM outbox INDEXED BY outbox_unsent WHERE state != 'sent' ORDER BY id LIMIT ?"
    )
    return [_entry(row) for row in db.execute(query, (limit,))]


def counts(db: Connection) -> dict[str, int]:
    rows = db.execute("SELECT state, count(*) FROM outbox WHERE state != 'sent' GROUP BY state")
    return {"pending": 0, "failed": 0} | {row[0]: row[1] for row in rows}


def retry(db: Connection, entry_id: int | None) -> int:
    """Give one failed letter, or all of them, a new day of attempts. Returns how many."""
    return db.execute(
        "UPDATE outbox SET state = 'pending', attempts = 0, created_at = ?2"
        " WHERE state != 'sent' AND (?1 IS NULL OR id = ?1)",
        (entry_id, time.time()),
    ).rowcount


def drop(db: Connection, entry_id: int) -> int:
    return db.execute("DELETE FROM outbox WHERE id = ? AND state != 'sent'", (entry_id,)).rowcount


def move(db: Connection, old: Address, new: Address) -> None:
    db.execute(
        "UPDATE outbox SET chat = ? WHERE state != 'sent' AND channel = ? AND chat = ?",
        (new.chat, old.channel, old.chat),
    )
