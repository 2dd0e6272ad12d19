"""The loosest permissions that an admin has left to the other people in a group."""

from sqlite3 import Connection

from gateway.contract.settings import Permissions
from gateway.contract.views import Address
from gateway.store import values


def of(db: Connection, at: Address) -> Permissions | None:
    limit: Permissions | None = values.get(db, "ceiling", f"{at.channel}:{at.chat}")
    return limit


def put(db: Connection, at: Address, mode: Permissions | None) -> None:
    values.put(db, "ceiling", f"{at.channel}:{at.chat}", mode)
