"""When a nightly run is due."""

import time
from datetime import datetime, timedelta

from gateway.api import Gateway

_BEGINS_AT = timedelta(hours=3)
_MAX_SESSIONS = 200  # Pinned ones are listed ahead of the latest.


def night_of(now: datetime) -> str:
    """The date of the latest night that has begun."""
    return (now - _BEGINS_AT).date().isoformat()


async def is_quiet(gateway: Gateway, seconds: float) -> bool:
    """Whether no session is at work, and none has been used for so long."""
    if any(session.state in ("working", "waiting") for session in gateway.sessions()):
        return False
    listed = await gateway.session_manager.listing(limit=_MAX_SESSIONS)
    return all(summary.used_at <= time.time() - seconds for summary in listed)
