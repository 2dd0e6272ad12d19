"""Each event brings a token for one free reply, which works for about a minute."""

import time
from dataclasses import dataclass, field

_LIFETIME = 60
_MAX_TOKENS = 1000


@dataclass(frozen=True, slots=True)
class ReplyToken:
    chat: str
    value: str
    received_at: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.received_at + _LIFETIME - time.monotonic()


class ReplyTokens:
    def __init__(self) -> None:
        self._tokens: dict[str, ReplyToken] = {}

    def add(self, token: ReplyToken) -> None:
        usable = [each for each in self._tokens.values() if each.seconds_left > 0]
        self._tokens = {each.value: each for each in [*usable, token][-_MAX_TOKENS:]}

    def of(self, chat: str) -> list[ReplyToken]:
        """Oldest first."""
        tokens = (each for each in self._tokens.values() if each.chat == chat)
        return sorted(
            (each for each in tokens if each.seconds_left > 0), key=lambda t: t.received_at
        )

    def take(self, chat: str) -> ReplyToken | None:
        """The oldest, which leaves the newer ones for the next messages."""
        return next((self._tokens.pop(token.value) for token in self.of(chat)), None)
