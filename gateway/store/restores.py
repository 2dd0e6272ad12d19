"""When the data last came back from a backup. Whatever was queued before may have run since."""

from sqlite3 import Connection

from gateway.store import values


def latest(db: Connection) -> float:
    moment: float = values.get(db, "restore", "at") or 0.0
    return moment


def record(db: Connection, now: float) -> None:
    values.put(db, "restore", "at", now)
    db.execute("DELETE FROM writes")  # Lines for agents that are gone.
