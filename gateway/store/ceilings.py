"""The loosest mode that an admin has left to the other people in a group."""

from sqlite3 import Connection

from gateway.contract.settings import Permissions
from gateway.contract.views import Address
from gateway.store import facts


def of(db: Connection, at: Address) -> Permissions | None:
    ceiling: Permissions | None = facts.get(db, "ceiling", f"{at.channel}:{at.chat}")
    return ceiling


def put(db: Connection, at: Address, mode: Permissions | None) -> None:
    facts.put(db, "ceiling", f"{at.channel}:{at.chat}", mode)
