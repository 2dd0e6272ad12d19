"""The `private.py` of the first release, which was made before there was such a file."""

from gateway.serial import dump, load
from pydantic import TypeAdapter

from gateway.cli import cli
from gateway.config.model import Settings
from gateway.contract import hookspecs
from gateway.sessions.machine.state import SessionState
from gateway.store.inbox import Injected
from gateway.store.outbox import Letter

__all__ = ["STORED", "Settings", "cli", "dump", "dump_with_defaults", "hookspecs", "load"]

#: The private classes that are stored as JSON, by where they are stored.
STORED = {"session_states.state": SessionState, "inbox.prompt": Injected, "outbox.letter": Letter}


def dump_with_defaults(value):
    """As `dump`, but with every field."""
    return TypeAdapter(type(value)).dump_json(value, by_alias=True).decode()
