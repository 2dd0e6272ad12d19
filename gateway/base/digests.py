"""Short names for longer values."""

import hashlib


def digest(value: str | bytes, length: int) -> str:
    """The first hex digits of the SHA-256. These are stored, so the way must never change."""
    return hashlib.sha256(value.encode() if isinstance(value, str) else value).hexdigest()[:length]
