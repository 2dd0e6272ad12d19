"""The configured channels: kept running, replaced on a reload, and watched for health."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, describe, keep_running, log_retry
from gateway.channels.rate_limiter import RateLimiter
from gateway.config.model import API_CHANNEL, Config
from gateway.contract.channel import (
    Channel,
    ChannelError,
    Inlet,
    Limits,
    OutcomeUnknown,
    RetryLater,
)
from gateway.contract.messages import Outgoing, Part
from gateway.contract.settings import ChannelSettings
from gateway.kit.splitting import split_text

log = logging.getLogger(__name__)

_HEALTHY_FOR = 90.0
_CALL_TIMEOUT = 30.0
_SHORT_TEXT = 500
_PLAIN_PART = 900  # Short enough for any platform.
_ACCESS_KEYS = {"agent", "allow_users", "admins"}


@dataclass(frozen=True, slots=True)
class ChannelConnected:
    """A channel is in touch with its platform, for the first time or again."""

    channel: str


class _ApiChannel(Channel):
    """Callers over HTTP read their answers from the store, so there is nothing to send."""

    limits = Limits(long_text=None)

    async def run(self, inlet: Inlet) -> None:
        """Nothing arrives this way either."""

    async def send(self, chat: str, message: Outgoing) -> str:
        return message.key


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
        recent = (
            self._last_contact is not None and time.monotonic() - self._last_contact < _HEALTHY_FOR
        )
        return recent and not self.problem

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
        self, chat: str, seconds: float = _CALL_TIMEOUT, *, spare: bool = False
    ) -> AsyncIterator[Channel]:
        """`calling`, for a send or an edit: it first waits for room in the flood limits."""
        rates = self.channel.rates(chat)
        async with self.limiter.call(chat, rates, spare=spare), self.calling(chat, seconds):
            yield self.channel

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


class Channels:
    """Starts, replaces and stops channels as the config says."""

    def __init__(self, bus: EventBus, redact: Redactor) -> None:
        self._bus, self._redact = bus, redact
        self._running = {API_CHANNEL: RunningChannel(API_CHANNEL, _ApiChannel(), bus, redact)}
        self._settings: dict[str, ChannelSettings] = {}
        #: Why a configured channel could not even be built.
        self.broken: dict[str, str] = {}

    def get(self, name: str) -> RunningChannel | None:
        return self._running.get(name)

    def limits(self, name: str) -> Limits:
        return self._running[name].channel.limits if name in self._running else Limits()

    def configured(self) -> list[RunningChannel]:
        return [self._running[name] for name in self._settings]

    async def apply(self, config: Config, inlet_for: Callable[[RunningChannel], Inlet]) -> None:
        """Make the running channels match the config. A change of access alone restarts none."""
        for name, old in list(self._settings.items()):
            if name not in config.channels or needs_reconnect(old, config.channels[name]):
                del self._settings[name]
                await self._running.pop(name).close()
        self.broken = {}
        for name, settings in config.channels.items():
            if name not in self._running:
                try:
                    create = config.channel_types[settings.type].create
                    channel = await asyncio.to_thread(create, settings)  # This imports a library.
                except Exception as error:
                    log.exception("channel %s could not be built", name)
                    self.broken[name] = self._redact(describe(error))
                    continue
                self._running[name] = running = RunningChannel(
                    name, channel, self._bus, self._redact
                )
                self._settings[name] = settings
                running.tasks.spawn(_receive(running, inlet_for(running)), f"channel {name}")

    async def stop_receiving(self) -> None:
        await asyncio.gather(*(running.tasks.close() for running in self._running.values()))

    async def close(self) -> None:
        await asyncio.gather(*(running.close() for running in self._running.values()))


def needs_reconnect(old: ChannelSettings, new: ChannelSettings) -> bool:
    return old.model_dump(exclude=_ACCESS_KEYS) != new.model_dump(exclude=_ACCESS_KEYS)


async def _receive(running: RunningChannel, inlet: Inlet) -> None:
    def failed(error: Exception) -> None:
        if not isinstance(error, ChannelError):
            log_retry(f"channel {running.name}", error)
        running.trouble(describe(error))

    await keep_running(lambda: running.channel.run(inlet), failed)
