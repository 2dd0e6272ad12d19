"""The agents whose login was refused, and has not worked since."""

import time
from collections.abc import Collection
from sqlite3 import Connection

from gateway.store import values

_OWNER = "expired logins"


def refused(db: Connection, agent: str) -> None:
    if not values.get(db, _OWNER, agent):
        values.put(db, _OWNER, agent, time.time())


def works(db: Connection, agent: str) -> None:
    values.put(db, _OWNER, agent, None)


def expired(db: Connection, agents: Collection[str]) -> dict[str, float]:
    """Those of `agents` that are signed out, each with when that was first seen."""
    return {agent: since for agent, since in values.of(db, _OWNER).items() if agent in agents}
