"""The record that keeps a call to one of the gateway's tools from running twice."""

import json
import time
from sqlite3 import Connection
from typing import Any


def find(db: Connection, session: str, call: str) -> tuple[bool, dict[str, Any] | None]:
    """Whether the call has begun, and its result if it has ended."""
    query = "SELECT result FROM tool_calls WHERE session = ? AND id = ?"
    row = db.execute(query, (session, call)).fetchone()
    return bool(row), json.loads(row[0]) if row and row[0] else None


def begin(db: Connection, session: str, call: str) -> None:
    query = "INSERT OR IGNORE INTO tool_calls VALUES (?, ?, NULL, ?)"
    db.execute(query, (session, call, time.time()))


def end(db: Connection, session: str, call: str, result: dict[str, Any]) -> None:
    query = "UPDATE tool_calls SET result = ? WHERE session = ? AND id = ?"
    db.execute(query, (json.dumps(result), session, call))
