"""Everything that arrives, under a key that makes a redelivery harmless."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Connection, Row

from gateway.base import serial
from gateway.contract.messages import Incoming, Press, Sender
from gateway.contract.views import Address


@serial.stored(
    "text author on_behalf session since silent_if steer due agent workspace machine"
    " files in_person"
)
@dataclass(frozen=True, slots=True, kw_only=True)
class InjectedPrompt:
    """A prompt from a plugin, the operator or the HTTP API."""

    text: str
    author: str
    on_behalf: Sender | None = None
    session: str | None = None  #: None means whichever session the chat is on.
    since: float | None = None  #: The prompt is dropped if the session was reset after this.
    silent_if: str | None = None
    steer: bool = False
    due: float | None = None  #: If this is before a restore, the prompt may have run already.
    agent: str | None = None  #: For the new session, if the chat has none in `workspace`.
    workspace: str | None = None  #: The prompt is for a session in this folder.
    machine: str | None = None  #: Where that folder is.
    files: tuple[str, ...] = ()  #: The ids of files that `session` has been given.
    #: Somebody wrote it to `session` from outside its chat. The chat is shown it, and the session
    #: leaves the archive for it.
    in_person: bool = False


BATCH = 20
#: How many items back, in all chats together, the previous part of a message is looked for.
_LOOK_BACK = 500

Body = Incoming | Press | InjectedPrompt
_KINDS: dict[str, type[Body]] = {"message": Incoming, "press": Press, "prompt": InjectedPrompt}


@dataclass(frozen=True, slots=True)
class Item:
    id: int
    key: str
    at: Address
    body: Body
    created_at: float


@dataclass(frozen=True, slots=True)
class Result:
    session: str | None
    outcome: str | None  #: None until the item is settled.
    answer: str


def add(db: Connection, key: str, at: Address, body: Body, state: str = "new") -> bool:
    """Whether the key is new."""
    kind = next(name for name, kind in _KINDS.items() if isinstance(body, kind))
    return bool(
        db.execute(
            "INSERT OR IGNORE INTO inbox (key, channel, chat, kind, body, state, created_at)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (key, at.channel, at.chat, kind, serial.dump(body), state, time.time()),
        ).rowcount
    )


def _item(row: Row) -> Item:
    body: Body = serial.load(_KINDS[row["kind"]], row["body"])
    return Item(
        row["id"], row["key"], Address(row["channel"], row["chat"]), body, row["created_at"]
    )


def waiting(db: Connection, at: Address, presses: bool, limit: int = BATCH) -> list[Item]:
    """A chat's oldest new items: its presses, or all the others."""
    rows = db.execute(
        "SELECT * FROM inbox WHERE state = 'new' AND channel = ? AND chat = ?"
        " AND (kind = 'press') = ? ORDER BY id LIMIT ?",
        (at.channel, at.chat, presses, limit),
    )
    return [_item(row) for row in rows]


def latest_from(db: Connection, at: Address, sender: str, before: int | None = None) -> Item | None:
    """A person's latest message, if it is recent, in a chat or in a thread opened from it."""
    end = before or db.execute("SELECT coalesce(max(id), 0) + 1 FROM inbox").fetchone()[0]
    rows = db.execute(
        "SELECT * FROM inbox WHERE id BETWEEN ? AND ? AND channel = ? AND kind = 'message'"
        " AND instr(body, ?) ORDER BY id DESC",
        (end - _LOOK_BACK, end - 1, at.channel, json.dumps(sender, ensure_ascii=False)),
    ).fetchall()
    for row in rows:
        body = json.loads(row["body"])
        if body["sender"]["id"] == sender and at.chat in (row["chat"], body.get("parent")):
            return _item(row)
    return None


def latest_version(db: Connection, key: str) -> Incoming | None:
    """A message as it last read. An edit's key is the message's own, a colon, and more."""
    row = db.execute(
        "SELECT body FROM inbox WHERE (key = ? OR key BETWEEN ? AND ?) AND body != '{}'"
        " ORDER BY id DESC LIMIT 1",
        (key, f"{key}:", f"{key};"),
    ).fetchone()
    return serial.load(Incoming, row["body"]) if row else None


def waiting_chats(db: Connection) -> list[Address]:
    rows = db.execute("SELECT DISTINCT channel, chat FROM inbox WHERE state = 'new'")
    return [Address(*row) for row in rows]


def depth(db: Connection, at: Address | None = None) -> int:
    where, values = (" AND channel = ? AND chat = ?", (at.channel, at.chat)) if at else ("", ())
    query = f"SELECT count(*) FROM inbox WHERE state = 'new'{where}"
    return int(db.execute(query, values).fetchone()[0])


def take(db: Connection, keys: Iterable[str], session: str) -> None:
    query = "UPDATE inbox SET state = 'taken', session = ? WHERE key = ? AND state = 'new'"
    db.executemany(query, [(session, key) for key in keys])


def put_back(db: Connection, keys: Iterable[str]) -> None:
    query = "UPDATE inbox SET state = 'new', session = NULL WHERE key = ? AND state = 'taken'"
    db.executemany(query, [(key,) for key in keys])


def settle(
    db: Connection, keys: Iterable[str], outcome: str, answer: str = "", session: str | None = None
) -> None:
    db.executemany(
        "UPDATE inbox SET state = 'settled', outcome = ?, answer = ?,"
        " session = coalesce(?, session) WHERE key = ?",
        [(outcome, answer, session, key) for key in keys],
    )


def settle_new(db: Connection, keys: Iterable[str], outcome: str, answer: str) -> None:
    """Settle items, unless a session has taken them and will."""
    db.executemany(
        "UPDATE inbox SET state = 'settled', outcome = ?, answer = ?"
        " WHERE key = ? AND state = 'new'",
        [(outcome, answer, key) for key in keys],
    )


def park(db: Connection, items: Iterable[Item]) -> None:
    db.executemany("UPDATE inbox SET state = 'parked' WHERE id = ?", [(i.id,) for i in items])


def parked(db: Connection, at: Address, first: int, last: int) -> list[Item]:
    rows = db.execute(
        "SELECT * FROM inbox WHERE id BETWEEN ? AND ? AND state = 'parked'"
        " AND channel = ? AND chat = ? ORDER BY id",
        (first, last, at.channel, at.chat),
    )
    return [_item(row) for row in rows]


def unpark(db: Connection, item: Item, body: Body) -> None:
    query = "UPDATE inbox SET state = 'new', body = ?, created_at = ? WHERE id = ?"
    db.execute(query, (serial.dump(body), time.time(), item.id))


def result(db: Connection, key: str) -> Result | None:
    row = db.execute("SELECT session, outcome, answer FROM inbox WHERE key = ?", (key,)).fetchone()
    return Result(row[0], row[1], row[2] or "") if row else None


def prompt(db: Connection, key: str) -> tuple[Address, InjectedPrompt | None] | None:
    """A prompt and its chat. The prompt is None if its session has been deleted, or it expired."""
    query = "SELECT channel, chat, body FROM inbox WHERE key = ? AND kind = 'prompt'"
    if not (row := db.execute(query, (key,)).fetchone()):
        return None
    body = None if row["body"] == "{}" else serial.load(InjectedPrompt, row["body"])
    return Address(row["channel"], row["chat"]), body
