"""The logins that were refused, and have not worked since."""

import time
from collections.abc import Collection
from sqlite3 import Connection

from gateway.store import values

_OWNER = "expired logins"


def name(agent: str, machine: str | None) -> str:
    """An agent has a login on each of its machines."""
    return agent if machine is None else f"{agent}@{machine}"


def refused(db: Connection, login: str) -> None:
    if not values.get(db, _OWNER, login):
        values.put(db, _OWNER, login, time.time())


def works(db: Connection, login: str) -> None:
    values.put(db, _OWNER, login, None)


def expired(db: Connection, logins: Collection[str]) -> dict[str, float]:
    """Those of `logins` that are signed out, each with when that was first seen."""
    return {login: since for login, since in values.of(db, _OWNER).items() if login in logins}
