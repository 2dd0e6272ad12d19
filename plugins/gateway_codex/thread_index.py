"""A workspace's conversations, from the index that Codex keeps of them.

This runs on the host, so it imports only the standard library.
"""

import contextlib
import os
import sqlite3
from pathlib import Path

#: A sub-agent's source is a JSON object.
_NEWEST = """
    SELECT id, substr(coalesce(nullif(name, ''), nullif(title, ''), preview), 1, 1000), updated_at
    FROM threads
    WHERE cwd IN (?, ?) AND NOT archived AND preview != '' AND source NOT LIKE '{"subagent"%'
    ORDER BY updated_at DESC, id DESC LIMIT 50
"""


def newest(home: str, workspace: str) -> list[tuple[str, str, float]]:
    """The id, title and time of the newest conversations in which something was said."""
    # The number in the name rises with each change of format.
    indexes = sorted(Path(home).glob("state_*.sqlite"), key=lambda p: (len(p.name), p.name))
    if not indexes:
        return []
    uri = f"{indexes[-1].absolute().as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        rows = db.execute(_NEWEST, (workspace, os.path.realpath(workspace))).fetchall()
    return [(thread, title, float(updated_at)) for thread, title, updated_at in rows]
