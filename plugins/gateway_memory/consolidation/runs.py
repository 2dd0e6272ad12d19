"""Runs as they are stored."""

import json
import secrets
import time
from dataclasses import asdict, dataclass, field, replace
from sqlite3 import Connection, Row
from typing import Any, Literal

from gateway.api import NotFound, UserError
from gateway_memory.notes import Note

#: From "running" on to "proposed" if an admin must agree, and through "applying" to "done".
State = Literal["running", "proposed", "applying", "done", "undoing", "undone", "failed"]

ORIGIN = "memory:consolidation:"  #: With a run's id, the `SessionOrigin.key` of its session.
ID_PATTERN = "[0-9a-f]{8}"
_KEPT_FOR = 30 * 86400


@dataclass(frozen=True, slots=True)
class Change:
    note: Note
    before: str | None  #: None if there was no such note.
    after: str | None  #: None deletes it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    agent: str
    started_at: float = field(default_factory=time.time)
    night: str | None = None  #: The date of a nightly run.
    dry_run: bool = False
    state: State = "running"
    session: str | None = None  #: Until it has been deleted.
    changes: tuple[Change, ...] = ()
    read: tuple[str, ...] = ()  #: The paths of the notes that the session has read.
    refused: bool = False  #: The session tried a write that was not taken.
    chats_left_out: int = 0
    answer: str = ""  #: The session's own account, or its error, in Markdown.
    reason: str = ""  #: Why an admin must agree, or why the gateway gave up.
    left_alone: dict[str, str] = field(default_factory=dict)  #: Why, by the note's path.
    told: bool = False  #: The admins have been told all that they need to be.


def add(db: Connection, run: Run) -> None:
    if other := next(iter(_select(db, "state = 'running'")), None):
        raise UserError(f"The notes of {other.agent} are being consolidated. Wait for that to end.")
    _save(db, run)


def prune(db: Connection) -> None:
    query = "DELETE FROM memory_consolidations WHERE started_at < ? AND session IS NULL"
    db.execute(query, (time.time() - _KEPT_FOR,))


def update(db: Connection, id: str, **fields: Any) -> Run:
    _save(db, run := replace(get(db, id), **fields))
    return run


def get(db: Connection, id: str) -> Run:
    if not (found := _select(db, "id = ?", id)):
        raise NotFound(f"There is no consolidation {id}. Each is kept for 30 days.")
    return found[0]


def latest(db: Connection, agent: str | None, limit: int) -> list[Run]:
    return _select(db, "? IN (agent, '')", agent or "", limit=limit)


def agents_of(db: Connection, night: str) -> set[str]:
    return {run.agent for run in _select(db, "night = ?", night)}


def unfinished(db: Connection) -> list[Run]:
    """Oldest first."""
    under_way = "state IN ('running', 'applying', 'undoing')"
    return _select(db, f"{under_way} OR session IS NOT NULL OR NOT told")[::-1]


def _save(db: Connection, run: Run) -> None:
    changes = [(c.note.owner, c.note.name, c.before, c.after) for c in run.changes]
    row = asdict(run) | {"changes": json.dumps(changes), "left_alone": json.dumps(run.left_alone)}
    row["read"] = json.dumps(run.read)
    columns, values = ", ".join(row), ", ".join(f":{column}" for column in row)
    db.execute(f"INSERT OR REPLACE INTO memory_consolidations ({columns}) VALUES ({values})", row)


def _select(db: Connection, condition: str, *values: object, limit: int = -1) -> list[Run]:
    query = (
        f"SELECT * FROM memory_consolidations WHERE {condition} ORDER BY started_at DESC LIMIT ?"
    )
    return [_run(row) for row in db.execute(query, (*values, limit))]


def _run(row: Row) -> Run:
    fields: dict[str, Any] = dict(row)
    fields |= {flag: bool(row[flag]) for flag in ("dry_run", "refused", "told")}
    fields["left_alone"] = json.loads(row["left_alone"])
    fields["read"] = tuple(json.loads(row["read"]))
    fields["changes"] = tuple(
        Change(Note(owner, name), before, after)
        for owner, name, before, after in json.loads(row["changes"])
    )
    return Run(**fields)
