"""A workspace's conversations, from the index that Codex keeps of them."""

import contextlib
import logging
import os
import sqlite3
from pathlib import Path

from gateway.api import Conversation, shorten

log = logging.getLogger(__name__)

#: A sub-agent's source is a JSON object.
_NEWEST = """
    SELECT id, substr(coalesce(nullif(name, ''), nullif(title, ''), preview), 1, 1000), updated_at
    FROM threads
    WHERE cwd IN (?, ?) AND NOT archived AND preview != '' AND source NOT LIKE '{"subagent"%'
    ORDER BY updated_at DESC, id DESC LIMIT 50
"""


def conversations(home: Path, workspace: Path) -> list[Conversation]:
    """The newest conversations in which something was said."""
    # The number in the name rises with each change of format.
    indexes = sorted(home.glob("state_*.sqlite"), key=lambda path: (len(path.name), path.name))
    if not indexes:
        return []
    uri = f"{indexes[-1].absolute().as_uri()}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            rows = db.execute(_NEWEST, (str(workspace), os.path.realpath(workspace))).fetchall()
    except sqlite3.Error as error:
        log.warning("cannot list Codex's conversations from %s: %s", indexes[-1], error)
        return []
    return [
        Conversation(thread, shorten(" ".join(title.split()), 160), float(updated_at))
        for thread, title, updated_at in rows
    ]
