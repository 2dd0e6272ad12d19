"""A topic or thread that a command has set up for work. From then on it needs no mention.

A command that only looks, such as /help or a bare /model, leaves people to their own talk.
"""

from gateway.contract.extension import Command
from gateway.contract.views import Address
from gateway.store import values
from gateway.store.database import Connection

_OWNER = "set-up chats"
_SETTINGS = ("effort", "mode", "model")
_OTHER_SESSION = ("agent", "project", "resume")


def is_asked_for(command: Command | None, text: str) -> bool:
    """Whether a command that has yet to run is meant to set its chat up."""
    name = command.name if command else None
    return name == "new" or (name in (*_SETTINGS, *_OTHER_SESSION) and bool(text))


def was_done(command: Command, text: str, *, changed_session: bool) -> bool:
    return changed_session or (command.name in _SETTINGS and bool(text))


def note(db: Connection, at: Address) -> None:
    values.put(db, _OWNER, f"{at.channel}:{at.chat}", True)


def is_noted(db: Connection, at: Address) -> bool:
    return bool(values.get(db, _OWNER, f"{at.channel}:{at.chat}"))
