"""The private names that these tests need. When one is renamed, only this file changes."""

from pydantic import TypeAdapter

from gateway.base.serial import dump, load
from gateway.cli import cli
from gateway.config.model import Settings
from gateway.contract import hookspecs
from gateway.sessions.machine.state import SessionState
from gateway.store.inbox import InjectedPrompt
from gateway.store.outbox import OutboxMessage

__all__ = ["STORED", "Settings", "cli", "dump", "dump_with_defaults", "hookspecs", "load"]

#: The private classes that are stored as JSON, by where they are stored.
STORED = {
    "session_states.state": SessionState,
    "inbox.prompt": InjectedPrompt,
    "outbox.letter": OutboxMessage,
}


def dump_with_defaults(value):
    """As `dump`, but with every field."""
    return TypeAdapter(type(value)).dump_json(value, by_alias=True).decode()
