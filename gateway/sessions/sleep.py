"""Noticing that the machine has been asleep."""

import time

#: How often a `SleepWatch` has to be checked while the machine is awake.
CHECK_EVERY = 2.0
_SHORTEST_SLEEP = 5.0


class SleepWatch:
    """Takes a long gap between two checks for sleep.

    Comparing with the monotonic clock would miss a paused container or virtual machine.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._checked_at = time.time()

    def check(self) -> float:
        """The seconds slept since the last check, or 0."""
        before = self._checked_at
        self.reset()
        gap = self._checked_at - before
        return gap if gap > _SHORTEST_SLEEP else 0.0
