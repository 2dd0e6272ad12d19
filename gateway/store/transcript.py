"""A session's history together with its turns' steps and the files that its agent sent."""

from dataclasses import dataclass
from sqlite3 import Connection

from gateway.base import serial
from gateway.contract.turns import TurnStep
from gateway.contract.views import HistoryEntry
from gateway.store import files
from gateway.store.files import SessionFile


@dataclass(frozen=True, slots=True)
class TranscriptEntry:
    entry: HistoryEntry
    files: list[SessionFile]
    step: TurnStep | None  #: For a tool call, as long as its turn is kept.


def latest(
    db: Connection, session: str, limit: int, before: int | None, after: int | None
) -> list[TranscriptEntry]:
    """The last entries between two ids, oldest first."""
    rows = db.execute(
        "SELECT h.id, role, author, text, at, files, step"
        " FROM history h LEFT JOIN turn_steps s ON s.entry = h.id AND role = 'tool'"
        " WHERE h.session = ? AND h.id < ? AND h.id > ? ORDER BY h.id DESC LIMIT ?",
        (session, before or 2**62, after or 0, limit),
    )
    entries = []
    for fields in map(dict, reversed(rows.fetchall())):
        sent, step = files.load(fields.pop("files")), fields.pop("step")
        step = serial.load(TurnStep, step) if step else None
        entries.append(TranscriptEntry(HistoryEntry(**fields), sent, step))
    return entries
