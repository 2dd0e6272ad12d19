"""Whose each progress message was. A reply to one may be read after the message has gone."""

import time
from sqlite3 import Connection

from gateway.contract.views import Address


def add(db: Connection, at: Address, platform_id: str, session: str) -> None:
    db.execute(
        "INSERT OR REPLACE INTO progress_messages VALUES (?, ?, ?, ?, ?)",
        (at.channel, at.chat, platform_id, session, time.time()),
    )


def session_of(db: Connection, at: Address, platform_id: str) -> str | None:
    row = db.execute(
        "SELECT session FROM progress_messages WHERE channel = ? AND chat = ? AND platform_id = ?",
        (at.channel, at.chat, platform_id),
    ).fetchone()
    return row[0] if row else None
