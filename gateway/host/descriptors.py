"""The limit on open descriptors, which starts as low as 256."""

import resource
from contextlib import suppress

# Three for each child, and the most that macOS grants. Children inherit it, so it also stays low
# enough for a program that closes every possible descriptor.
_WANTED = 10_240


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # The kernel may have a lower limit of its own.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
