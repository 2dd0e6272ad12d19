"""Everything that is to be sent to a chat, in order."""

import math
import time
from dataclasses import dataclass, replace
from sqlite3 import Connection, Row
from typing import Literal

from gateway.base import serial
from gateway.contract.messages import Buttons
from gateway.contract.views import Address


@serial.stored(
    "text buttons files silent reply_to key urgent report replaces minor", edits="amends"
)
@dataclass(frozen=True, slots=True)
class OutboxMessage:
    """Text and files to send; or, with `edits`, new text for an earlier message."""

    text: str = ""
    buttons: Buttons = ()
    files: tuple[str, ...] = ()
    silent: bool = False
    reply_to: str | None = None
    key: str | None = None  #: A second message under the same key is dropped.
    edits: str | None = None  #: The key of the earlier message.
    urgent: bool = False  #: It goes ahead of the chat's other messages.
    #: It tells of a failed delivery: a notice to that chat, or an alert to an admin.
    report: Literal["notice", "alert"] | None = None
    #: The platform's id of a message that is to turn into this one. If it cannot, this is sent.
    replaces: str | None = None
    minor: bool = False  #: Nothing waits for it or its buttons, so it is the first to be left out.


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of `outbox`. Its column `letter` holds `message`, and `message` the `platform_id`."""

    id: int
    key: str
    at: Address
    session: str | None  #: The session that wrote it, which may have been deleted since.
    message: OutboxMessage
    state: str
    parts: str | None  #: The message's pieces, kept while it is half sent.
    sent: int  #: How many of them have been sent or refused.
    platform_id: str | None  #: The platform's id for the last part of the text.
    attempts: int
    unsure_since: float | None
    not_before: float
    error: str | None
    created_at: float
    claimed: bool = False  #: The store already says that an attempt is under way.
    has_next: bool = False  #: `head` saw another pending message of the chat behind this one.


_PENDING = "outbox INDEXED BY outbox_pending WHERE state = 'pending' AND channel = ? AND chat = ?"
# SQLite may lack its JSON functions. These keys are stored only when they are set, and no text can
# imitate them, since JSON escapes the quotes inside a string.
_URGENT = """instr(letter, '"urgent":') > 0"""
_REPLACES = """instr(letter, '"replaces":') > 0"""


def _entry(row: Row) -> Entry:
    return Entry(
        id=row["id"],
        key=row["key"],
        at=Address(row["channel"], row["chat"]),
        session=row["session"],
        message=serial.load(OutboxMessage, row["letter"]),
        state=row["state"],
        parts=row["parts"],
        sent=row["sent"],
        platform_id=row["message"],
        attempts=row["attempts"],
        unsure_since=row["unsure_since"],
        not_before=row["not_before"],
        error=row["error"],
        created_at=row["created_at"],
    )


def add(db: Connection, key: str, at: Address, message: OutboxMessage, session: str | None) -> None:
    db.execute(
        "INSERT OR IGNORE INTO outbox (key, channel, chat, session, letter, state, created_at)"
        " VALUES (?, ?, ?, ?, ?, 'pending', ?)",
        (key, at.channel, at.chat, session, serial.dump(message), time.time()),
    )


def head(db: Connection, at: Address) -> Entry | None:
    """The chat's oldest urgent message, or else its oldest pending one.

    One that replaces another has its place in the chat already, so it holds up no other.
    """
    query = f"SELECT * FROM {_PENDING} ORDER BY {_URGENT} DESC, {_REPLACES}, id LIMIT 2"
    rows = db.execute(query, (at.channel, at.chat)).fetchall()
    return replace(_entry(rows[0]), has_next=len(rows) > 1) if rows else None


def claim(db: Connection, at: Address) -> Entry | None:
    """`head`, noting the start of an attempt if it is the first at its piece, and is due."""
    entry = head(db, at)
    if entry and not (entry.attempts or entry.unsure_since or entry.not_before > time.time()):
        update(db, entry.id, unsure_since=time.time())
        return replace(entry, claimed=True)
    return entry


def pending(db: Connection, at: Address, before: float = math.inf) -> list[Entry]:
    query = f"SELECT * FROM {_PENDING} AND created_at < ? ORDER BY id"
    return [_entry(row) for row in db.execute(query, (at.channel, at.chat, before))]


def backlog(db: Connection, at: Address) -> int:
    return int(db.execute(f"SELECT count(*) FROM {_PENDING}", (at.channel, at.chat)).fetchone()[0])


def is_pending(db: Connection, at: Address, message: OutboxMessage) -> bool:
    query = f"SELECT 1 FROM {_PENDING} AND letter = ?"
    return bool(db.execute(query, (at.channel, at.chat, serial.dump(message))).fetchone())


def by_key(db: Connection, key: str) -> Entry | None:
    row = db.execute("SELECT * FROM outbox WHERE key = ?", (key,)).fetchone()
    return _entry(row) if row else None


def add_piece(db: Connection, entry: Entry, platform_id: str) -> None:
    """Note the platform's id for a part or a file of a message, unless that has been dropped."""
    db.execute(
        "INSERT OR REPLACE INTO outbox_pieces SELECT ?, ?, ?, id FROM outbox WHERE id = ?",
        (entry.at.channel, entry.at.chat, platform_id, entry.id),
    )


def by_platform_id(db: Connection, at: Address, platform_id: str) -> Entry | None:
    """The message of which the chat shows a part or a file under this id."""
    row = db.execute(
        "SELECT * FROM outbox WHERE id ="
        " (SELECT entry FROM outbox_pieces WHERE channel = ? AND chat = ? AND platform_id = ?)",
        (at.channel, at.chat, platform_id),
    ).fetchone()
    return _entry(row) if row else None


def update(db: Connection, entry_id: int, /, **columns: object) -> None:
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
    """Give one failed message, or all of them, a new day of attempts. Returns how many."""
    return db.execute(
        "UPDATE outbox SET state = 'pending', attempts = 0, created_at = ?2"
        " WHERE state != 'sent' AND (?1 IS NULL OR id = ?1)",
        (entry_id, time.time()),
    ).rowcount


def chat_of(db: Connection, entry_id: int) -> Address | None:
    row = db.execute("SELECT channel, chat FROM outbox WHERE id = ?", (entry_id,)).fetchone()
    return Address(*row) if row else None


def drop(db: Connection, entry_id: int) -> int:
    return db.execute("DELETE FROM outbox WHERE id = ? AND state != 'sent'", (entry_id,)).rowcount


def move(db: Connection, old: Address, new: Address) -> None:
    db.execute(
        "UPDATE outbox SET chat = ? WHERE state != 'sent' AND channel = ? AND chat = ?",
        (new.chat, old.channel, old.chat),
    )
