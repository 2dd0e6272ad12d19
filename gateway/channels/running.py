"""One running channel: its health, and the deadlines and rate limits of its calls."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, describe
from gateway.channels.rate_limiter import RateLimiter
from gateway.contract.channel import (
    Channel,
    ChannelError,
    OutcomeUnknown,
    Rate,
    RetryLater,
)
from gateway.contract.messages import Part
from gateway.contract.views import Address
from gateway.contract.webhooks import WebhookChannel
from gateway.kit.splitting import split_text

log = logging.getLogger(__name__)

_HEALTHY_FOR = 90.0
_CALL_TIMEOUT = 30.0
_SHORT_TEXT = 500
_PLAIN_PART = 900  # Short enough for any platform.


@dataclass(frozen=True, slots=True)
class ChannelConnected:
    """A channel is in touch with its platform, for the first time or again."""

    channel: str


@dataclass(frozen=True, slots=True)
class MessageSent:
    """The platform has just taken a new message. An edit is none."""

    to: Address


class RunningChannel:
    """One channel, with its health and its rate limiter."""

    def __init__(self, name: str, channel: Channel, bus: EventBus, redact: Redactor) -> None:
        self.name, self.channel = name, channel
        self.limiter = RateLimiter()
        self.tasks = Tasks()
        self.problem: str | None = None
        self._bus, self._redact = bus, redact
        self._last_contact: float | None = None

    @property
    def healthy(self) -> bool:
        if self.problem or self._last_contact is None:
            return False
        is_called = isinstance(self.channel, WebhookChannel)  # Then silence is no sign of trouble.
        return is_called or time.monotonic() - self._last_contact < _HEALTHY_FOR

    def heard(self) -> None:
        was_healthy = self.healthy
        self._last_contact, self.problem = time.monotonic(), None
        if not was_healthy:
            log.info("channel %s is connected", self.name)
            self._bus.publish(ChannelConnected(self.name))

    def trouble(self, reason: str) -> None:
        reason = self._redact(reason)
        if reason != self.problem:
            log.error("channel %s: %s", self.name, reason)
        self.problem = reason

    def rates(self, chat: str, *, edit: bool = False) -> list[Rate]:
        return [rate for rate in self.channel.rates(chat) if edit or not rate.edits_only]

    @asynccontextmanager
    async def calling(self, chat: str, seconds: float = _CALL_TIMEOUT) -> AsyncIterator[Channel]:
        """Around a call to the platform: it has a deadline, and fails only as `ChannelError`."""
        try:
            async with asyncio.timeout(seconds):
                yield self.channel
        except RetryLater as error:
            self.limiter.pause(chat, error.seconds)
            raise
        except ChannelError:
            raise
        except TimeoutError:
            raise OutcomeUnknown(f"no answer within {seconds:g} s") from None
        except Exception as error:
            log.exception("channel %s raised", self.name)
            raise OutcomeUnknown(self._redact(describe(error))) from error

    @asynccontextmanager
    async def writing(
        self, chat: str, seconds: float = _CALL_TIMEOUT, *, edit: bool = False, spare: bool = False
    ) -> AsyncIterator[Channel]:
        """`calling`, for a send or an edit: it first waits for room in the flood limits."""
        rates = self.rates(chat, edit=edit)
        async with self.limiter.call(chat, rates, spare=spare), self.calling(chat, seconds):
            yield self.channel
        if not edit:
            self._bus.publish(MessageSent(Address(self.name, chat)))

    async def render(self, markdown: str) -> Sequence[Part]:
        try:
            if len(markdown) <= _SHORT_TEXT:
                return self.channel.render(markdown)
            return await asyncio.to_thread(self.channel.render, markdown)
        except Exception:
            log.exception("channel %s could not render a text, which goes out as it is", self.name)
            return [Part(text) for text in split_text(markdown, _PLAIN_PART)]

    async def close(self) -> None:
        await self.tasks.close()
        try:
            async with asyncio.timeout(2):
                await self.channel.close()
        except Exception as error:
            log.warning("channel %s did not close cleanly: %s", self.name, describe(error))
