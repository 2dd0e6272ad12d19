"""Keeping configured secrets out of chats and logs."""

from collections.abc import Iterable
from urllib.parse import quote

from gateway.base.markdown import escape

MASK = "(redacted)"
_SHORTEST = 8  # Masking a shorter string would garble ordinary text.


class Redactor:
    """Secrets are only ever added: one that a reload replaced may still be valid."""

    def __init__(self) -> None:
        self._spellings: list[str] = []

    def add(self, secrets: Iterable[str]) -> None:
        found = set(self._spellings)
        for secret in secrets:
            for piece in (secret, secret.rpartition(":")[2]):  # Of "id:key", the key alone too.
                if len(piece) >= _SHORTEST:
                    found |= {piece, quote(piece, safe=""), escape(piece)}
        self._spellings = sorted(found, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        *cut_short, rest = text.split("…")
        return "…".join([*map(self._without_beginnings, cut_short), rest])

    def unfinished(self, text: str) -> str:
        """Redact text that is still being written, and so may stop halfway through a secret."""
        return self._without_beginnings(self(text))

    def _without_beginnings(self, text: str) -> str:
        for spelling in self._spellings:
            start = text.find(spelling[:_SHORTEST], max(len(text) - len(spelling), 0))
            if start >= 0 and spelling.startswith(text[start:]):
                return text[:start]
        return text

    def finds(self, data: bytes) -> bool:
        return any(spelling.encode() in data for spelling in self._spellings)
