"""The rules that "Always allow" has saved, each for one agent in one project."""

import time
from collections import defaultdict
from dataclasses import dataclass
from sqlite3 import Connection

from gateway.contract.agent_events import LastingRule

_COLUMNS = "id, agent, project, covers, saved_by, saved_at"


@dataclass(frozen=True, slots=True)
class SavedRule:
    """The names of the fields are keys of the HTTP API."""

    id: int
    agent: str
    project: str  #: The project's main folder, after `MACHINE:` if it is on another.
    covers: str
    saved_by: str
    saved_at: float


def add(db: Connection, agent: str, project: str, rule: LastingRule, by: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO rules (agent, project, key, covers, saved_by, saved_at)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (agent, project, rule.key, rule.covers, by, time.time()),
    )


def keys(db: Connection) -> dict[tuple[str, str], frozenset[str]]:
    """By agent and project."""
    found = defaultdict[tuple[str, str], set[str]](set)
    for agent, project, key in db.execute("SELECT agent, project, key FROM rules"):
        found[agent, project].add(key)
    return {where: frozenset(keys) for where, keys in found.items()}


def of(db: Connection, agent: str, project: str) -> list[SavedRule]:
    query = f"SELECT {_COLUMNS} FROM rules WHERE agent = ? AND project = ? ORDER BY id"
    return [SavedRule(*row) for row in db.execute(query, (agent, project))]


def every(db: Connection) -> list[SavedRule]:
    return [SavedRule(*row) for row in db.execute(f"SELECT {_COLUMNS} FROM rules ORDER BY id")]


def remove(db: Connection, rule_id: int) -> SavedRule | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM rules WHERE id = ?", (rule_id,)).fetchone()
    db.execute("DELETE FROM rules WHERE id = ?", (rule_id,))
    return SavedRule(*row) if row else None
