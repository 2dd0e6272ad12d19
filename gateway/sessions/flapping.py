"""Noticing a link that is back each time before it is missed, and never holds."""

_ATTEMPTS = 3
_HELD_AFTER = 60.0


class Flapping:
    """Counts one session's attempts that were soon lost with the link, and got no further."""

    def __init__(self) -> None:
        self._position: object = None
        self._since, self._attempts = 0.0, 0

    def lost(self, position: object, began: float, now: float) -> float | None:
        """Note an attempt that ended at `position`. If the link flaps, return since when."""
        if position != self._position or now - began > _HELD_AFTER:
            self.reset()
        if not self._attempts:
            self._position, self._since = position, now
        self._attempts += 1
        return self._since if self._attempts >= _ATTEMPTS else None

    def reset(self) -> None:
        self._attempts = 0
