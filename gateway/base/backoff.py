"""Growing pauses between attempts."""

from collections.abc import Iterator


def backoff(first: float, longest: float) -> Iterator[float]:
    """Endless pauses in seconds: `first`, then twice the one before, up to `longest`."""
    while True:
        yield first
        first = min(first * 2, longest)
