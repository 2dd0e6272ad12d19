"""The turns that can be reviewed, and their steps."""

import math
from sqlite3 import Connection

from gateway.base import serial
from gateway.contract.turns import TurnRecord, TurnStep

_STEPS_READ = 2000


def save(db: Connection, turn: TurnRecord) -> None:
    db.execute(
        "INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?)",
        (turn.session, turn.id, serial.dump(turn), turn.started_at, turn.ended_at),
    )


def get(db: Connection, session: str, turn: int) -> TurnRecord | None:
    query = "SELECT record FROM turns WHERE session = ? AND id = ?"
    row = db.execute(query, (session, turn)).fetchone()
    return serial.load(TurnRecord, row[0]) if row else None


def latest(db: Connection, session: str, limit: int) -> list[TurnRecord]:
    query = "SELECT record FROM turns WHERE session = ? ORDER BY id DESC LIMIT ?"
    return [serial.load(TurnRecord, row[0]) for row in db.execute(query, (session, limit))]


def during(db: Connection, turn: TurnRecord) -> list[TurnRecord]:
    """Other sessions' turns that overlapped this one, in its folder or one above or below it."""
    rows = db.execute(
        "SELECT record FROM turns"
        " WHERE (ended_at > ?1 OR ended_at IS NULL) AND +created_at < ?2 AND session != ?3"
        " AND (SELECT machine FROM sessions WHERE id = turns.session)"
        " IS (SELECT machine FROM sessions WHERE id = ?3)",
        (turn.started_at, turn.ended_at or math.inf, turn.session),
    )
    here = turn.workspace
    return [
        other
        for other in (serial.load(TurnRecord, row[0]) for row in rows)
        if other.workspace.is_relative_to(here) or here.is_relative_to(other.workspace)
    ]


def add_step(db: Connection, session: str, turn: int, step: TurnStep, at: float) -> None:
    """It belongs to the session's latest entry in the history."""
    db.execute(
        "INSERT INTO turn_steps (session, turn, step, created_at, entry)"
        " SELECT ?1, ?2, ?3, ?4, max(id) FROM history WHERE session = ?1",
        (session, turn, serial.dump(step), at),
    )


def steps(db: Connection, session: str, turn: int) -> list[TurnStep]:
    """The turn's last steps, oldest first."""
    query = "SELECT step FROM turn_steps WHERE session = ? AND turn = ? ORDER BY id DESC LIMIT ?"
    rows = db.execute(query, (session, turn, _STEPS_READ)).fetchall()
    return [serial.load(TurnStep, row[0]) for row in reversed(rows)]
