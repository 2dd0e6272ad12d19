"""Sessions: their records, their states, and which one each chat is on."""

import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Any

from gateway.base import serial
from gateway.contract.extension import NotFound
from gateway.contract.settings import Permissions
from gateway.contract.views import Address
from gateway.store.ceiling import Ceiling

#: The `machine` of a session whose agent has a label, while no machine with it is in reach.
UNPLACED = ""
#: The `child_of` of a session that works for a plugin alone.
NO_PARENT = ""

_ID = re.compile(r"[0-9a-f]{10}")


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionRecord:
    """A row of `sessions`; the migration explains the columns."""

    id: str
    channel: str
    chat: str
    agent: str
    agent_chosen: bool = False
    owner: str | None = None
    workspace: str | None = None
    model: str | None = None
    permissions: Permissions | None = None
    title: str = ""
    title_by_user: bool = False
    backend: str | None = None
    home: str | None = None
    resume_id: str | None = None
    parent: str | None = None  #: The session whose history comes before this one's.
    forked_from: str | None = None
    request: str | None = None
    created_at: float = 0.0
    updated_at: float = 0.0
    pinned_at: float | None = None
    archived_at: float | None = None
    reset_at: float | None = None
    effort: str | None = None
    machine: str | None = None
    person: str | None = None
    child_of: str | None = None
    ceiling: Ceiling = field(default_factory=Ceiling)

    @property
    def is_child(self) -> bool:
        """If so, `child_of` is its parent's id or `NO_PARENT`."""
        return self.child_of is not None

    @property
    def address(self) -> Address:
        return Address(self.channel, self.chat)


@dataclass(frozen=True, slots=True)
class ListedSession:
    record: SessionRecord
    current: bool
    unread: str | None
    used_at: float


@dataclass(frozen=True, slots=True)
class StoredSession:
    """All that is needed to carry on with a session."""

    record: SessionRecord
    state: str  #: JSON.
    unsent: list[tuple[int, bytes]]  #: Numbered lines of input that the host may not have yet.
    current: bool  #: The session's chat is on it.


_COLUMNS = [column.name for column in fields(SessionRecord)]


def new_id() -> str:
    return secrets.token_hex(5)


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def _record(row: Row) -> SessionRecord:
    values: dict[str, Any] = {name: row[name] for name in _COLUMNS}
    values.update({name: bool(row[name]) for name in ("agent_chosen", "title_by_user")})
    values["ceiling"] = serial.load(Ceiling, row["ceiling"])
    return SessionRecord(**values)


def _one(db: Connection, where: str, *values: object) -> SessionRecord | None:
    row = db.execute(f"SELECT * FROM sessions WHERE {where}", values).fetchone()
    return _record(row) if row else None


def get(db: Connection, session_id: str) -> SessionRecord | None:
    if not is_id(session_id):
        raise NotFound(f"{session_id[:40]!r} is not a session id, which is 10 hex digits.")
    return _one(db, "id = ?", session_id)


def made_by(db: Connection, request: str) -> SessionRecord | None:
    return _one(db, "request = ?", request)


def holding(db: Connection, backend: str, home: str, resume_id: str) -> SessionRecord | None:
    return _one(db, "backend = ? AND home = ? AND resume_id = ?", backend, home, resume_id)


def current(db: Connection, at: Address) -> SessionRecord | None:
    where = "id = (SELECT session FROM chats WHERE channel = ? AND chat = ?)"
    return _one(db, where, at.channel, at.chat)


def was_prompted(db: Connection, at: Address) -> bool:
    """A chat command makes a session too, but gives it no title."""
    return (
        _one(db, "channel = ? AND chat = ? AND title != '' LIMIT 1", at.channel, at.chat)
        is not None
    )


def make_current(db: Connection, session_id: str, at: Address) -> None:
    """The session leaves any other chat, and the chat any other session."""
    db.execute("INSERT OR REPLACE INTO chats VALUES (?, ?, ?)", (at.channel, at.chat, session_id))


def leave_chat(db: Connection, session_id: str) -> None:
    db.execute("DELETE FROM chats WHERE session = ?", (session_id,))


def save(db: Connection, session: SessionRecord) -> None:
    values = {name: getattr(session, name) for name in _COLUMNS}
    values["ceiling"] = serial.dump(session.ceiling)
    db.execute(
        f"INSERT INTO sessions ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
        f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _COLUMNS[1:])}",
        list(values.values()),
    )


def delete(db: Connection, session_id: str) -> None:
    db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
    db.execute(
        "UPDATE inbox SET body = '{}', answer = NULL, state = 'settled' WHERE session = ?",
        (session_id,),
    )
    db.execute(
        "UPDATE outbox SET letter = '{}' WHERE session = ? AND state = 'sent'", (session_id,)
    )


def listing(
    db: Connection,
    *,
    at: Address | None = None,
    archived: bool | None = False,
    only_current: bool = False,
    channel: str | None = None,
    chat_without: str | None = None,
    agents: Collection[str] | None = None,
    ids: Collection[str] | None = None,
    child_of: str | None = None,
    children: bool = True,
    below: Path | None = None,
    used_since: float | None = None,
    limit: int = 100,
) -> list[ListedSession]:
    """Pinned sessions first, most recently pinned on top; then the most recently used.

    `archived` of None is either. `below` is a folder that holds the sessions' workspaces.
    """
    wanted: dict[str, Sequence[object]] = {"1": []}
    if archived is not None:
        wanted["(s.archived_at IS NOT NULL) = ?"] = [archived]
    if child_of:
        wanted["s.child_of = ?"] = [child_of]
    if not children:
        wanted["(s.child_of IS NULL OR c.session IS NOT NULL OR s.pinned_at)"] = []
    if below:
        wanted["instr(s.workspace, ?) = 1"] = [f"{below}/"]
    if used_since:
        wanted["t.used_at > ?"] = [used_since]
    if at:
        wanted["s.channel = ? AND s.chat = ?"] = [at.channel, at.chat]
    if channel:
        wanted["s.channel = ?"] = [channel]
    if chat_without:
        wanted["NOT instr(s.chat, ?)"] = [chat_without]
    for column, among in ("agent", agents), ("id", ids):
        if among is not None:
            wanted[f"s.{column} IN ({', '.join('?' * len(among))})"] = list(among)
    rows = db.execute(
        f"""
        SELECT s.*, c.session IS NOT NULL AS current, t.unread,
               coalesce(t.used_at, s.created_at) AS used_at
        FROM sessions s
        {"JOIN" if only_current else "LEFT JOIN"} chats c ON c.session = s.id
        LEFT JOIN session_states t ON t.session = s.id
        WHERE {" AND ".join(wanted)} ORDER BY s.pinned_at DESC, used_at DESC LIMIT ?
        """,
        [*(value for values in wanted.values() for value in values), limit],
    )
    return [ListedSession(_record(r), bool(r["current"]), r["unread"], r["used_at"]) for r in rows]


def unknown(db: Connection, ids: Collection[str]) -> list[str]:
    """Those that no session has."""
    query = "SELECT 1 FROM sessions WHERE id = ?"
    return [each for each in ids if not db.execute(query, (each,)).fetchone()]


def pinned(db: Connection) -> int:
    return int(db.execute("SELECT count(pinned_at) FROM sessions").fetchone()[0])


def in_chat(db: Connection, at: Address) -> list[str]:
    query = "SELECT id FROM sessions WHERE channel = ? AND chat = ?"
    return [row[0] for row in db.execute(query, (at.channel, at.chat))]


def active(db: Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT session FROM session_states WHERE active")]


def load(db: Connection, session_id: str) -> StoredSession | None:
    if not (record := get(db, session_id)):
        return None
    key = (session_id,)
    state = db.execute("SELECT state FROM session_states WHERE session = ?", key).fetchone()
    unsent = db.execute("SELECT seq, line FROM writes WHERE session = ? ORDER BY seq", key)
    current = db.execute("SELECT 1 FROM chats WHERE session = ?", key).fetchone()
    lines = [(seq, line) for seq, line in unsent]
    return StoredSession(record, state[0] if state else "{}", lines, bool(current))


def earlier_state(db: Connection, like: SessionRecord) -> tuple[str, bool] | None:
    """The state of the chat's latest other session with this agent, if possible in this workspace.

    With it comes whether the workspace is the same.
    """
    row = db.execute(
        "SELECT state, workspace IS ? AS same FROM sessions JOIN session_states ON session = id"
        " WHERE channel = ? AND chat = ? AND agent = ? AND id != ?"
        " ORDER BY same DESC, used_at DESC LIMIT 1",
        (like.workspace, like.channel, like.chat, like.agent, like.id),
    ).fetchone()
    return (row["state"], bool(row["same"])) if row else None


def save_state(
    db: Connection, session_id: str, state: str, *, active: bool, used_at: float, unread: str | None
) -> None:
    db.execute(
        "INSERT INTO session_states VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (session) DO UPDATE"
        " SET active = ?2, used_at = ?3, unread = ?4, state = ?5",
        (session_id, active, used_at, unread, state),
    )


def add_lines(db: Connection, session_id: str, writes: Sequence[tuple[int, bytes]]) -> None:
    db.executemany("INSERT INTO writes VALUES (?, ?, ?)", [(session_id, *w) for w in writes])


def drop_lines(db: Connection, session_id: str, up_to: float) -> None:
    db.execute("DELETE FROM writes WHERE session = ? AND seq <= ?", (session_id, up_to))
