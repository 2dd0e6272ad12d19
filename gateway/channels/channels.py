"""The configured channels: built, kept running, and replaced on a reload."""

from __future__ import annotations

import asyncio
import importlib
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway.base.events import EventBus
from gateway.base.markdown import escape
from gateway.base.redaction import Redactor
from gateway.base.tasks import describe, keep_running, log_retry
from gateway.channels.published import ChannelPort, PublishedFiles
from gateway.channels.running import RunningChannel
from gateway.config.model import API_CHANNEL, Config
from gateway.contract.channel import Channel, ChannelError, Inlet, Limits
from gateway.contract.messages import Outgoing
from gateway.contract.webhooks import WebhookChannel

if TYPE_CHECKING:
    from gateway.channels.webhooks import WebhookServer

log = logging.getLogger(__name__)

_ACCESS_KEYS = {"agent", "allow_users", "admins"}
_ALERT_EVERY = 86400


class _ApiChannel(Channel):
    """Callers over HTTP read their answers from the store, so there is nothing to send."""

    limits = Limits(long_text=None)

    async def run(self, inlet: Inlet) -> None:
        """Nothing arrives this way either."""

    async def send(self, chat: str, message: Outgoing) -> str:
        return message.key


class Channels:
    """Starts, replaces and stops channels as the config says."""

    def __init__(self, bus: EventBus, redact: Redactor) -> None:
        self._bus, self._redact = bus, redact
        self._running = {API_CHANNEL: RunningChannel(API_CHANNEL, _ApiChannel(), bus, redact)}
        self._settings: dict[str, object] = {}  # Those that each channel was built from.
        self._webhooks: WebhookServer | None = None
        self._applying = asyncio.Lock()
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
        await self._apply_webhooks(config)
        async with self._applying:
            for name, old in list(self._settings.items()):
                if name not in config.channels or old != _connection_settings(config, name):
                    del self._settings[name]
                    await self._running.pop(name).close()
            self.broken = {}
            for name in config.channels:
                if name not in self._running:
                    await self._start(config, name, inlet_for)

    async def stop_receiving(self) -> None:
        await asyncio.gather(*(running.tasks.close() for running in self._running.values()))
        await self._close_webhooks()

    async def close(self) -> None:
        await self._close_webhooks()
        await asyncio.gather(*(running.close() for running in self._running.values()))

    async def _start(
        self, config: Config, name: str, inlet_for: Callable[[RunningChannel], Inlet]
    ) -> None:
        try:
            channel = await asyncio.to_thread(build, config, name)  # This imports a library.
        except Exception as error:
            log.exception("channel %s could not be built", name)
            self.broken[name] = self._redact(describe(error))
            return
        self._running[name] = running = RunningChannel(name, channel, self._bus, self._redact)
        self._settings[name] = _connection_settings(config, name)
        inlet, webhooks = inlet_for(running), None
        if isinstance(channel, WebhookChannel):
            channel.inlet, webhooks = inlet, self._webhooks
        running.tasks.spawn(_receive(running, inlet, webhooks), f"channel {name}")

    async def _apply_webhooks(self, config: Config) -> None:
        """The port is opened by the channels that need it, so its trouble shows as theirs."""
        needed = any(map(config.takes_webhooks, config.channels))
        if self._webhooks and not (needed and self._webhooks.is_at(config.webhooks)):
            await self._close_webhooks()
        if self._webhooks:
            self._webhooks.settings = config.webhooks
        elif needed:
            # This is slow. Naming "aiohttp.web" would race with a thread that imports `aiohttp`.
            await asyncio.to_thread(importlib.import_module, "gateway.channels.webhooks")
            from gateway.channels.webhooks import WebhookServer

            files = PublishedFiles(config.state_dir)
            self._webhooks = WebhookServer(config.webhooks, files, self._find_for_webhook)

    async def _close_webhooks(self) -> None:
        webhooks, self._webhooks = self._webhooks, None
        if webhooks:
            await webhooks.close()

    async def _find_for_webhook(self, name: str) -> WebhookChannel | None:
        async with self._applying:  # A channel that is being replaced is worth the wait.
            running = self._running.get(name)
        return running.channel if running and isinstance(running.channel, WebhookChannel) else None


def build(config: Config, name: str) -> Channel:
    settings = config.channels[name]
    channel = config.channel_types[settings.type].create(settings)
    if isinstance(channel, WebhookChannel) != config.takes_webhooks(name):
        raise TypeError("a ChannelType sets `webhooks` exactly if it creates a WebhookChannel")
    if isinstance(channel, WebhookChannel):
        channel.port = ChannelPort.of(config, name)
    return channel


def _connection_settings(config: Config, name: str) -> object:
    own = config.channels[name].model_dump(exclude=_ACCESS_KEYS)
    return own, config.webhooks if config.takes_webhooks(name) else None


async def _receive(running: RunningChannel, inlet: Inlet, webhooks: WebhookServer | None) -> None:
    async def run() -> None:
        if webhooks:
            await _open(webhooks, inlet)
        await running.channel.run(inlet)

    def failed(error: Exception) -> None:
        if not isinstance(error, ChannelError):
            log_retry(f"channel {running.name}", error)
        inlet.trouble(describe(error))

    await keep_running(run, failed)


async def _open(webhooks: WebhookServer, inlet: Inlet) -> None:
    """With the port closed, people get no sign that their messages go nowhere."""
    try:
        await webhooks.open()
    except ChannelError as error:
        await inlet.alert(f"⚠️ {escape(str(error))}", f"{error}:{int(time.time() // _ALERT_EVERY)}")
        raise
