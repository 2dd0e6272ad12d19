"""The model and effort that a chat has chosen for each agent."""

from dataclasses import dataclass
from sqlite3 import Connection

from gateway.base import serial
from gateway.store import values
from gateway.store.sessions import SessionRecord


@serial.stored("model effort backend configured_model")
@dataclass(frozen=True, slots=True, kw_only=True)
class Choices:
    model: str | None
    effort: str | None
    #: These two are what the config said at the time. An edit since then outranks the choice.
    backend: str
    configured_model: str | None


def get(db: Connection, session: SessionRecord) -> Choices | None:
    """Those of a session's chat, for its agent."""
    text = values.get(db, "choices", _key(session))
    return serial.load(Choices, text) if text else None


def put(db: Connection, session: SessionRecord, choices: Choices) -> None:
    values.put(db, "choices", _key(session), serial.dump(choices))


def _key(session: SessionRecord) -> str:
    return f"{session.channel}:{session.chat}:{session.agent}"
