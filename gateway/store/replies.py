"""What an agent has said about a message, besides its answer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from gateway.store import files
from gateway.store.files import SessionFile


@dataclass(frozen=True, slots=True)
class StoredReply:
    text: str
    files: Sequence[SessionFile] = ()
    call: str | None = None  #: The call of a tool that said it. None for a follow-up.


def add(
    db: Connection, session: str, messages: Iterable[str], reply: StoredReply, at: float
) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO replies (session, message, call, text, files, created_at)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        [(session, key, reply.call, reply.text, files.dump(reply.files), at) for key in messages],
    )


def to(db: Connection, message: str) -> list[StoredReply]:
    """Oldest first."""
    query = "SELECT text, files, call FROM replies WHERE message = ? ORDER BY id"
    return [
        StoredReply(text, files.load(sent), call)
        for text, sent, call in db.execute(query, [message])
    ]
