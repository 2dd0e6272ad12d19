"""The month's allowance of push messages."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from gateway.api import Inlet, StoreError
from gateway_line.client import Client

WHEN_USED_UP = (
    "After that the bot can only reply within a minute of a message or a press, and slower "
    "answers wait for the next one."
)
MORE_QUOTA = "A larger plan at https://manager.line.biz has more."

_WARNING_SHARE = 0.8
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
        self.is_used_up = False
        self._client = client
        self._pushed = asyncio.Event()

    async def usage(self) -> Usage:
        quota = await self._client.get("message", "quota")
        if quota["type"] != "limited":
            return Usage(0, None)
        consumption = await self._client.get("message", "quota", "consumption")
        return Usage(consumption["totalUsage"], quota["value"])

    def note_push(self, *, accepted: bool) -> None:
        """A group's push can be refused while a little is left, so LINE's refusal counts too."""
        self.is_used_up = not accepted
        if accepted:
            self._pushed.set()

    async def watch(self, inlet: Inlet) -> None:
        """Look after each push and each hour. That also shows whether the token still works."""
        while True:
            self._pushed.clear()
            usage = await self.usage()
            inlet.heard()
            self.is_used_up = usage.is_used_up
            if usage.is_low:
                key = f"quota:{datetime.now(_JAPAN):%Y-%m}:{usage.limit}:{usage.is_used_up}"
                with suppress(StoreError):
                    await inlet.alert(f"⚠️ LINE: {usage} {WHEN_USED_UP} {MORE_QUOTA}", key)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pushed.wait(), _CHECK_EVERY)
