"""Limiting how often a client may call."""

import math
import time

_CLIENTS_REMEMBERED = 10_000


class RequestLimiter:
    """So many requests a minute for each client, who may save up one minute's worth."""

    def __init__(self) -> None:
        self._used: dict[object, tuple[float, float]] = {}

    def delay(self, client: object, per_minute: int) -> int:
        """Seconds until the client may make a request."""
        excess = self._usage(client, per_minute) + 1 - per_minute
        return math.ceil(max(excess, 0) * 60 / per_minute)

    def record(self, client: object, per_minute: int) -> None:
        usage = self._usage(client, per_minute)
        self._used.pop(client, None)
        self._used[client] = usage + 1, time.monotonic()
        if len(self._used) > _CLIENTS_REMEMBERED:
            del self._used[next(iter(self._used))]

    def _usage(self, client: object, per_minute: int) -> float:
        usage, at = self._used.get(client, (0.0, 0.0))
        return max(0.0, min(usage, per_minute) - (time.monotonic() - at) * per_minute / 60)
