"""The month's allowance of push messages."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from gateway.api import Inlet, RecentValues, StoreError
from gateway_line.client import Client

WHEN_USED_UP = (
    "With none left, the bot can only reply within a minute of a message or a press, and slower "
    "answers wait for the next one."
)
MORE_QUOTA = "A larger plan at https://manager.line.biz has more."

_WARNING_SHARE = 0.8
_WARNINGS_KEPT = 4
_CHECK_EVERY = 3600
_JAPAN = timezone(timedelta(hours=9))  # LINE's months are Japan's.


@dataclass(frozen=True, slots=True)
class Usage:
    used: int
    limit: int | None

    @property
    def is_low(self) -> bool:
        return self.limit is not None and self.used >= _WARNING_SHARE * self.limit

    @property
    def is_used_up(self) -> bool:
        return self.limit is not None and self.used >= self.limit

    def __str__(self) -> str:
        if self.limit is None:
            return "Push messages have no monthly limit."
        return f"{self.used:,} of this month's {self.limit:,} push messages are used."


class Quota:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._usage = Usage(0, None)
        self._refused: set[str] = set()  # A group's push can cost more than what is left.
        self._due = asyncio.Event()

    async def usage(self) -> Usage:
        quota = await self._client.get("message", "quota")
        if quota["type"] != "limited":
            return Usage(0, None)
        consumption = await self._client.get("message", "quota", "consumption")
        return Usage(consumption["totalUsage"], quota["value"])

    def is_used_up(self, chat: str) -> bool:
        return self._usage.is_used_up or chat in self._refused

    def note_push(self, chat: str, *, accepted: bool) -> None:
        (self._refused.discard if accepted else self._refused.add)(chat)
        self.look_again()

    def look_again(self) -> None:
        self._due.set()

    async def watch(self, inlet: Inlet) -> None:
        """Look when asked to, and each hour. That also shows whether the token still works."""
        warned = RecentValues(inlet, "quota warnings", _WARNINGS_KEPT)
        while True:
            self._due.clear()
            usage, before = await self.usage(), self._usage
            if before.limit and (usage.used < before.used or usage.limit != before.limit):
                self._refused.clear()  # A new month, or a new plan.
            self._usage = usage
            inlet.heard()
            if usage.is_low:
                with suppress(StoreError):
                    await _warn_once(inlet, warned, usage)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_EVERY):
                    await self._due.wait()


async def _warn_once(inlet: Inlet, warned: RecentValues, usage: Usage) -> None:
    """Each alert is a write to the store, even one that is then dropped as a repeat."""
    key = f"quota:{datetime.now(_JAPAN):%Y-%m}:{usage.limit}:{usage.is_used_up}"
    if key not in await warned.all():
        await inlet.alert(f"⚠️ LINE: {usage} {WHEN_USED_UP} {MORE_QUOTA}", key)
        await warned.put({key: ""})
