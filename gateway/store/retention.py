"""Removing what was said before some time, from every table that holds it.

The inbox, the outbox and `tool_calls` keep their keys, which make a repeat harmless.
"""

from sqlite3 import Connection

from gateway.store.history import CLEARED_KEY_PREFIX

_BATCH = 200
_INDEX_PAGES = 100
_ACTIVE = "SELECT session FROM session_states WHERE active"
#: The sessions whose old rows may belong to work in flight. Between a child and its parent, the
#: history's keys are what makes a repeat harmless.
_AT_WORK = f"""
    SELECT session FROM inbox
    WHERE state = 'taken' AND created_at < :before AND session IN ({_ACTIVE})
    UNION SELECT id FROM sessions WHERE child_of IS NOT NULL AND id IN ({_ACTIVE})
    UNION SELECT child_of FROM sessions WHERE child_of IS NOT NULL AND id IN ({_ACTIVE})
"""
_OLD = f"created_at < :before AND coalesce(session, '') NOT IN ({_AT_WORK})"


def _delete(table: str, where: str) -> str:
    return f"DELETE FROM {table} WHERE {_some(table, where)}"


def _update(table: str, columns: str, where: str) -> str:
    return f"UPDATE {table} SET {columns} WHERE {_some(table, where)}"


def _some(table: str, where: str) -> str:
    return f"rowid IN (SELECT rowid FROM {table} WHERE {where} LIMIT {_BATCH})"


_CHANGES = (
    # Such a title is made of the first message, so this comes before that is deleted.
    _update(
        "sessions",
        "title = 'Untitled'",
        f"created_at < :before AND id NOT IN ({_ACTIVE})"
        " AND (NOT title_by_user OR child_of IS NOT NULL) AND title NOT IN ('', 'Untitled')"
        " AND coalesce("
        "(SELECT at FROM history WHERE session = sessions.id ORDER BY id LIMIT 1), 0) < :before",
    ),
    # Without its mark of a cleared conversation, a fork would be given its parent's history again.
    _delete(
        "history",
        f"at < :before AND session NOT IN ({_AT_WORK})"
        f" AND coalesce(key, '') NOT GLOB '{CLEARED_KEY_PREFIX}*'",
    ),
    _delete("turn_steps", _OLD),
    _delete("replies", _OLD),
    _update("tool_calls", "result = NULL", f"{_OLD} AND result IS NOT NULL"),
    _update(
        "inbox", "body = '{}', answer = NULL", f"{_OLD} AND state = 'settled' AND body != '{{}}'"
    ),
    _update("outbox", "letter = '{}'", f"{_OLD} AND state = 'sent' AND letter != '{{}}'"),
    _delete("outbox", f"{_OLD} AND state = 'failed'"),  # Emptied, it could still be retried.
)


def expire(db: Connection, before: float) -> bool:
    """One small batch, so that no turn waits long. Whether there may be more."""
    return any(db.execute(change, {"before": before}).rowcount for change in _CHANGES)


def merge_index(db: Connection, *, begin: bool) -> bool:
    """A step in rewriting the search index, which until then only marks words as deleted.

    Returns whether there is more to do, in the way that FTS5's manual gives for "merge".
    """
    changes, pages = db.total_changes, -_INDEX_PAGES if begin else _INDEX_PAGES
    db.execute("INSERT INTO history_words (history_words, rank) VALUES ('merge', ?)", (pages,))
    return db.total_changes - changes > 1


def empty_log(db: Connection) -> None:
    """The write-ahead log has earlier versions of pages. This must run outside a transaction."""
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def files_expire_before(db: Connection, before: float) -> float:
    """That time, or an earlier one if a message from then is still on its way or at work."""
    query = (
        "SELECT coalesce(min(created_at), :before) FROM inbox WHERE created_at < :before"
        f" AND (state = 'new' OR state = 'taken' AND session IN ({_ACTIVE}))"
    )
    return float(db.execute(query, {"before": before}).fetchone()[0])
