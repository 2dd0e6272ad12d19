"""The configured channels: kept running, replaced on a reload, and watched for health."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gateway.app.context import Context
from gateway.base.tasks import Tasks, describe, keep_running
from gateway.channels.rate_limiter import Pacer
from gateway.config.model import API_CHANNEL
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

log = logging.getLogger(__name__)

_HEALTHY_FOR = 90.0
_CALL_PATIENCE = 30.0
_SHORT_TEXT = 500
_ACCESS_KEYS = {"agent", "allow_users", "admins"}


@dataclass(frozen=True, slots=True)
class Reachable:
    """A channel is in touch with its platform, for the first time or again."""

    channel: str


class _Unheard(Channel):
    """Callers over HTTP read their answers from the store, so there is nothing to send."""

    limits = Limits(long_text=None)

    async def run(self, inlet: Inlet) -> None:
        """Nothing arrives this way either."""

    async def send(self, chat: str, message: Outgoing) -> str:
        return message.key


class Link:
    """One channel, and what the gateway knows of it."""

    def __init__(self, context: Context, name: str, channel: Channel) -> None:
        self.name, self.channel = name, channel
        self.pacer = Pacer()
        self.tasks = Tasks()
        self.problem: str | None = None
        self._context = context
        self._heard_at: float | None = None

    @property
    def healthy(self) -> bool:
        recent = self._heard_at is not None and time.monotonic() - self._heard_at < _HEALTHY_FOR
        return recent and not self.problem

    def heard(self) -> None:
        was_healthy = self.healthy
        self._heard_at, self.problem = time.monotonic(), None
        if not was_healthy:
            log.info("channel %s is connected", self.name)
            self._context.bus.publish(Reachable(self.name))

    def trouble(self, reason: str) -> None:
        reason = self._context.redact(reason)
        if reason != self.problem:
            log.error("channel %s: %s", self.name, reason)
        self.problem = reason

    @asynccontextmanager
    async def calling(self, chat: str, seconds: float = _CALL_PATIENCE) -> AsyncIterator[Channel]:
        """Around a call to the platform: it has a deadline, and fails only as `ChannelError`."""
        try:
            async with asyncio.timeout(seconds):
                yield self.channel
        except RetryLater as error:
            self.pacer.pause(chat, error.seconds)
            raise
        except ChannelError:
            raise
        except TimeoutError:
            raise OutcomeUnknown(f"no answer within {seconds:g} s") from None
        except Exception as error:
            log.exception("channel %s raised", self.name)
            raise OutcomeUnknown(self._context.redact(describe(error))) from error

    async def render(self, markdown: str) -> Sequence[Part]:
        try:
            if len(markdown) <= _SHORT_TEXT:
                return self.channel.render(markdown)
            return await asyncio.to_thread(self.channel.render, markdown)
        except Exception:
            log.exception("channel %s could not render a text, which goes out as it is", self.name)
            return [Part(markdown[i : i + 900]) for i in range(0, len(markdown), 900)]

    async def close(self) -> None:
        await self.tasks.close()
        try:
            async with asyncio.timeout(2):
                await self.channel.close()
        except Exception as error:
            log.warning("channel %s did not close cleanly: %s", self.name, describe(error))


class Channels:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._links: dict[str, Link] = {API_CHANNEL: Link(context, API_CHANNEL, _Unheard())}
        self._made_from: dict[str, ChannelSettings] = {}
        #: Why a configured channel could not even be built.
        self.broken: dict[str, str] = {}

    def get(self, name: str) -> Link | None:
        return self._links.get(name)

    def limits(self, name: str) -> Limits:
        return self._links[name].channel.limits if name in self._links else Limits()

    def configured(self) -> list[Link]:
        return [self._links[name] for name in self._made_from]

    async def apply(self, inlet_for: Callable[[Link], Inlet]) -> None:
        """Make the running channels match the config. A change of access alone restarts none."""
        config = self._context.config
        for name, old in list(self._made_from.items()):
            if name not in config.channels or needs_reconnect(old, config.channels[name]):
                del self._made_from[name]
                await self._links.pop(name).close()
        self.broken = {}
        for name, settings in config.channels.items():
            if name not in self._links:
                try:
                    create = config.channel_types[settings.type].create
                    channel = await asyncio.to_thread(create, settings)  # It imports a library.
                except Exception as error:
                    log.exception("channel %s could not be built", name)
                    self.broken[name] = self._context.redact(describe(error))
                    continue
                self._links[name] = link = Link(self._context, name, channel)
                self._made_from[name] = settings
                link.tasks.spawn(_receive(link, inlet_for(link)), f"channel {name}")

    async def stop_receiving(self) -> None:
        await asyncio.gather(*(link.tasks.close() for link in self._links.values()))

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))


def needs_reconnect(old: ChannelSettings, new: ChannelSettings) -> bool:
    return old.model_dump(exclude=_ACCESS_KEYS) != new.model_dump(exclude=_ACCESS_KEYS)


async def _receive(link: Link, inlet: Inlet) -> None:
    def failed(error: Exception) -> None:
        if not isinstance(error, ChannelError):
            log.error("channel %s stopped", link.name, exc_info=error)
        link.trouble(describe(error))

    await keep_running(lambda: link.channel.run(inlet), failed)
