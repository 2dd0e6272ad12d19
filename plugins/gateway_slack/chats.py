"""Slack's conversations and threads, as the gateway's chats."""

from decimal import Decimal
from typing import NamedTuple, Self

CLOCK_SKEW = 300  #: Seconds by which this machine's clock may differ from a `ts`.

_MICROSECONDS = 10**6


class SlackChat(NamedTuple):
    """Its id is the conversation's, or for a thread `<conversation>_<the first message's ts>`."""

    channel: str
    thread_ts: str | None = None

    @classmethod
    def parse(cls, chat: str) -> Self:
        channel, _, thread_ts = chat.partition("_")
        return cls(channel, thread_ts or None)

    @property
    def id(self) -> str:
        return f"{self.channel}_{self.thread_ts}" if self.thread_ts else self.channel

    @property
    def is_direct(self) -> bool:
        return self.channel.startswith("D")


def position(ts: str | float) -> int:
    """A message's `ts`, or a time, as a cursor. A float would lose the last digits of a `ts`."""
    return int(Decimal(ts) * _MICROSECONDS)


def ts_at(position: int) -> str:
    return "{}.{:06}".format(*divmod(position, _MICROSECONDS))
