"""The loosest permissions that an admin has left to the other people in a group."""

from sqlite3 import Connection

from gateway.contract.settings import Permissions
from gateway.contract.views import Address
from gateway.store import values


def every(db: Connection) -> dict[Address, Permissions]:
    limits = values.of(db, "ceiling")
    return {Address(*chat.split(":", 1)): limit for chat, limit in limits.items()}


def put(db: Connection, at: Address, mode: Permissions | None) -> None:
    values.put(db, "ceiling", f"{at.channel}:{at.chat}", mode)
