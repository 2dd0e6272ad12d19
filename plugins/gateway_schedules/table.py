"""Schedules as they are stored."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from sqlite3 import Connection, Row

from gateway.api import Address, Sender, UserError

MAX_PER_CHAT = 50
MAX_TOTAL = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    id: str
    to: Address
    prompt: str
    cron: str | None  #: None if it fires once.
    timezone: str
    heartbeat: bool
    owner: Sender | None  #: None for the operator.
    next_at: float
    planned_at: float  #: What the clock said when `next_at` was worked out.
    #: These are from the session in which it was made. With None, it follows its chat.
    project: str | None = None
    workspace: Path | None = None
    agent: str | None = None
    machine: str | None = None  #: Where `workspace` is. None is the gateway's own.


def add(db: Connection, schedule: Schedule) -> None:
    if len(of_chat(db, schedule.to)) >= MAX_PER_CHAT:
        raise UserError(f"A chat has at most {MAX_PER_CHAT} schedules. Delete one first.")
    if db.execute("SELECT count(*) FROM schedules").fetchone()[0] >= MAX_TOTAL:
        raise UserError(f"The gateway has at most {MAX_TOTAL:,} schedules. Delete one first.")
    owner = json.dumps(asdict(schedule.owner)) if schedule.owner else None
    workspace = str(schedule.workspace) if schedule.workspace else None
    db.execute(
        "INSERT INTO schedules VALUES (:id, :channel, :chat, :prompt, :cron, :timezone,"
        " :heartbeat, :owner, :next_at, :planned_at, :project, :workspace, :agent, :machine)",
        asdict(schedule) | asdict(schedule.to) | {"owner": owner, "workspace": workspace},
    )


def find(db: Connection, id: str) -> Schedule | None:
    return next(iter(_select(db, "id = ?", id)), None)


def every(db: Connection) -> list[Schedule]:
    return _select(db, "true")


def of_chat(db: Connection, to: Address) -> list[Schedule]:
    return _select(db, "channel = ? AND chat = ?", to.channel, to.chat)


def due(db: Connection, now: float) -> list[Schedule]:
    return _select(db, "next_at <= ?", now)


def repeating_planned_after(db: Connection, moment: float) -> list[Schedule]:
    return _select(db, "cron NOT NULL AND planned_at > ?", moment)


def earliest(db: Connection, after: float) -> float | None:
    query = "SELECT min(next_at) FROM schedules WHERE next_at > ?"
    found: float | None = db.execute(query, (after,)).fetchone()[0]
    return found


def plan(db: Connection, id: str, next_at: float, now: float) -> None:
    db.execute("UPDATE schedules SET next_at = ?, planned_at = ? WHERE id = ?", (next_at, now, id))


def delete(db: Connection, id: str) -> None:
    db.execute("DELETE FROM schedules WHERE id = ?", (id,))


def _select(db: Connection, where: str, *values: object) -> list[Schedule]:
    rows = db.execute(f"SELECT * FROM schedules WHERE {where} ORDER BY next_at, rowid", values)
    return list(map(_schedule, rows))


def _schedule(row: Row) -> Schedule:
    owner = json.loads(row["owner"]) if row["owner"] else None
    return Schedule(
        id=row["id"],
        to=Address(row["channel"], row["chat"]),
        prompt=row["prompt"],
        cron=row["cron"],
        timezone=row["timezone"],
        heartbeat=bool(row["heartbeat"]),
        owner=Sender(owner["id"], owner["name"], tuple(owner["roles"])) if owner else None,
        next_at=row["next_at"],
        planned_at=row["planned_at"],
        project=row["project"],
        workspace=Path(row["workspace"]) if row["workspace"] else None,
        agent=row["agent"],
        machine=row["machine"],
    )


def move(db: Connection, old: Address, new: Address) -> None:
    query = "UPDATE schedules SET chat = ? WHERE channel = ? AND chat = ?"
    db.execute(query, (new.chat, old.channel, old.chat))
