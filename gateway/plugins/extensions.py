"""The running extensions, and the tools, commands and operations that they add up to."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gateway.app.context import Context
from gateway.base.tasks import Tasks, keep_running, wait_for
from gateway.contract.extension import Command, Extension, Operation, Tool
from gateway.contract.gateway import Gateway
from gateway.contract.settings import PluginSettings
from gateway.plugins.loader import Plugin
from gateway.store import schema

log = logging.getLogger(__name__)

_EVENTS_KEPT = 10_000
_PATIENCE = 10.0


@dataclass
class _Running:
    extension: Extension
    plugin: Plugin
    settings: PluginSettings
    tasks: Tasks = field(default_factory=Tasks)
    unlisten: list[Callable[[], None]] = field(default_factory=list)

    async def close(self) -> None:
        for unlisten in self.unlisten:
            unlisten()
        await self.tasks.close()


class Extensions:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._built_in: list[Extension] = []
        self._running: dict[str, _Running] = {}
        self.tools: dict[str, Tool[Any]] = {}
        self.commands: dict[str, Command] = {}
        self.operations: dict[str, Operation[Any]] = {}

    def add_built_in(self, *extensions: Extension) -> None:
        self._built_in += extensions
        self._index()

    def of_plugins(self) -> list[tuple[Plugin, Extension]]:
        return [(running.plugin, running.extension) for running in self._running.values()]

    async def apply(self, gateway_for: Callable[[str], Gateway]) -> None:
        """Make the extensions match the config. `run` starts the new ones."""
        wanted = self._context.config.plugins
        for name, running in list(self._running.items()):
            if wanted.get(name) != running.settings:
                await self._running.pop(name).close()
        self._index()
        for name, settings in wanted.items():
            plugin = self._context.plugins.installed[name]
            if name not in self._running:
                try:
                    await self._create(plugin, settings, gateway_for(name))
                except Exception as error:
                    plugin.failed(error)

    def run(self) -> None:
        for running in self._running.values():
            if not running.unlisten:
                self._start(running)

    async def instructions(self, agent: str) -> list[str]:
        texts = []
        for plugin, extension in self.of_plugins():
            try:
                async with asyncio.timeout(_PATIENCE):
                    texts.append(await extension.instructions(agent))
            except Exception as error:
                plugin.failed(error)
        return [text for text in texts if text]

    async def close(self) -> None:
        await asyncio.gather(*(running.close() for running in self._running.values()))
        self._running.clear()

    async def _create(self, plugin: Plugin, settings: PluginSettings, gateway: Gateway) -> None:
        plugins = self._context.plugins
        if scripts := plugins.call(plugin, "register_migrations"):
            await self._context.db.write(schema.migrate, f"plugin {plugin.name}", scripts)
        extension = plugins.call(plugin, "register_extension", gateway=gateway, settings=settings)
        plugin.error = None
        if extension is None:
            return
        for kind in ("tools", "commands", "operations"):
            if taken := getattr(self, kind).keys() & {i.name for i in getattr(extension, kind)}:
                raise ValueError(f"{min(taken)} is already among the gateway's {kind}")
        self._running[plugin.name] = _Running(extension, plugin, settings)
        self._index()

    def _index(self) -> None:
        every = [*self._built_in, *(running.extension for running in self._running.values())]
        self.tools = {tool.name: tool for extension in every for tool in extension.tools}
        self.commands = {c.name: c for extension in every for c in extension.commands}
        self.operations = {o.name: o for extension in every for o in extension.operations}

    def _start(self, running: _Running) -> None:
        extension, plugin = running.extension, running.plugin
        events: deque[object] = deque(maxlen=_EVENTS_KEPT)
        arrived = asyncio.Event()

        def enqueue(event: object) -> None:
            events.append(event)
            arrived.set()

        async def observe() -> None:
            while await wait_for(arrived, None):
                while events:
                    try:
                        async with asyncio.timeout(_PATIENCE):
                            await extension.observe(events.popleft())
                    except Exception as error:
                        plugin.failed(error)

        running.unlisten = [self._context.bus.listen(k, enqueue) for k in extension.observes]
        running.unlisten.append(events.clear)
        running.tasks.spawn(keep_running(extension.run, plugin.failed), f"{plugin.name} run")
        running.tasks.spawn(observe(), f"{plugin.name} observe")
