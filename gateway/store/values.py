"""Small JSON values, each under an owner and a key, in the table `facts`."""

import json
from sqlite3 import Connection
from typing import Any


def get(db: Connection, owner: str, key: str) -> Any:
    row = db.execute("SELECT value FROM facts WHERE owner = ? AND key = ?", (owner, key)).fetchone()
    return json.loads(row[0]) if row else None


def put(db: Connection, owner: str, key: str, value: Any) -> None:
    """Storing None removes the key."""
    if value is None:
        db.execute("DELETE FROM facts WHERE owner = ? AND key = ?", (owner, key))
    else:
        db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", (owner, key, json.dumps(value)))


def of(db: Connection, owner: str) -> dict[str, Any]:
    rows = db.execute("SELECT key, value FROM facts WHERE owner = ?", (owner,))
    return {key: json.loads(value) for key, value in rows}
