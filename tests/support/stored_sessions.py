"""Many sessions at rest, put straight into a gateway's store."""

import sqlite3
import time
from contextlib import closing

from gateway.store import history, sessions
from gateway.store.sessions import SessionRecord

DAY = 86400


def store(gateway):
    return closing(sqlite3.connect(gateway.state_dir / "gateway.db", isolation_level=None))


def store_sessions(gateway, count):
    """One a day until yesterday. Every tenth is archived, and every seventh on another machine."""
    with store(gateway) as db, db:
        db.execute("BEGIN IMMEDIATE")
        for number in range(count):
            at = time.time() - (count - number) * DAY
            record = SessionRecord(
                id=f"{0xFFFFFF0000 + number:x}",
                channel="test",
                chat=f"old-{number}",
                agent="main",
                person=f"user-{number % 2}",
                workspace=str(gateway.root / f"project-{number % 3}"),
                machine=None if number % 7 else "far",
                title=f"Task {number}",
                created_at=at,
                archived_at=None if number % 10 else at,
            )
            sessions.save(db, record)
            if not record.archived_at:
                sessions.make_current(db, record.id, record.address)
            history.add(db, record.id, "user", record.title, at, record.person)
            history.add(db, record.id, "assistant", f"The answer holds needle{number}x.", at)
