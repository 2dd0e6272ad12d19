"""The running extensions, and the tools, commands and operations that they add up to."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import ValidationError

from gateway.base.events import EventBus
from gateway.base.serial import explain
from gateway.base.tasks import Tasks, keep_running, log_retry, wait_for
from gateway.contract.extension import Command, Extension, NotFound, Operation, Tool, UserError
from gateway.contract.gateway import Gateway
from gateway.contract.settings import PluginSettings
from gateway.plugins.hooks import Hooks, hooks_of
from gateway.plugins.loader import Plugin, Plugins
from gateway.store.database import Database

_EVENTS_KEPT = 10_000
_OBSERVE_TIMEOUT = 10.0
#: `Extension.run` need never return, so it has recovered once it has lasted this long.
_RECOVERED_AFTER = 5.0


class Extensions:
    """Creates and closes plugins' extensions as the config says, and indexes what they offer."""

    def __init__(self, plugins: Plugins, hooks: Hooks, db: Database, bus: EventBus) -> None:
        self._plugins, self._hooks, self._db, self._bus = plugins, hooks, db, bus
        self._built_in: list[Extension] = []
        self._unstarted: list[Extension] = []
        self._tasks = Tasks()
        self._running: dict[str, _RunningExtension] = {}
        self.tools: dict[str, Tool[Any]] = {}
        self.commands: dict[str, Command] = {}
        self.menu: dict[str, str] = {}  #: The description of each command that has one.
        self.operations: dict[str, Operation[Any]] = {}

    def add_built_in(self, *extensions: Extension) -> None:
        self._built_in += extensions
        self._unstarted += extensions
        self._index()

    def of_plugins(self) -> list[Extension]:
        return [running.extension for running in self._running.values()]

    async def perform(self, name: str, params: object) -> Any:
        """Run an operation."""
        operation = self.operations.get(name)
        if not operation:
            raise NotFound(f"This gateway has no operation {name}. Is its plugin switched on?")
        try:
            arguments = operation.params.model_validate(params)
        except ValidationError as error:
            raise UserError(explain(error)) from None
        return await operation.run(arguments)

    async def apply(
        self, wanted: Mapping[str, PluginSettings], gateway_for: Callable[[str], Gateway]
    ) -> None:
        """Make the extensions match the settings. `start` starts the new ones."""
        for name, running in list(self._running.items()):
            if wanted.get(name) != running.settings:
                await self._running.pop(name).close()
        self._index()
        for name, plugin in self._plugins.installed.items():
            if plugin.module and name not in self._running:
                plugin.failures.clear()  # The plugin is switched off, or about to start afresh.
                if name in wanted:
                    try:
                        await self._create(plugin, wanted[name], gateway_for(name))
                    except Exception as error:
                        plugin.failed(error, "start")
        extensions = {name: running.extension for name, running in self._running.items()}
        self._hooks.use((self._plugins.installed[name], extensions.get(name)) for name in wanted)

    def start(self) -> None:
        while self._unstarted:
            built_in = self._unstarted.pop()
            name = type(built_in).__name__
            self._tasks.spawn(keep_running(built_in.run, partial(log_retry, name)), name)
        for running in self._running.values():
            running.start(self._bus)

    async def close(self) -> None:
        await asyncio.gather(*(running.close() for running in self._running.values()))
        self._running.clear()
        await self._tasks.close()

    async def _create(self, plugin: Plugin, settings: PluginSettings, gateway: Gateway) -> None:
        call = partial(self._plugins.call, plugin)
        if scripts := call("register_migrations"):
            await self._db.migrate(f"plugin {plugin.name}", scripts)
        extension = call("register_extension", gateway=gateway, settings=settings)
        if extension is None:
            return
        hooks_of(extension)  # A hook with a misspelt argument fails this plugin alone.
        for kind in ("tools", "commands", "operations"):
            if taken := getattr(self, kind).keys() & {i.name for i in getattr(extension, kind)}:
                raise ValueError(f"{min(taken)} is already among the gateway's {kind}")
        self._running[plugin.name] = _RunningExtension(extension, plugin, settings)
        self._index()

    def _index(self) -> None:
        every = [*self._built_in, *self.of_plugins()]
        self.tools = {tool.name: tool for extension in every for tool in extension.tools}
        self.commands = {c.name: c for extension in every for c in extension.commands}
        self.menu = {name: c.description for name, c in self.commands.items() if c.description}
        self.operations = {o.name: o for extension in every for o in extension.operations}


class _RunningExtension:
    """One plugin's extension, with its background work and its queue of events."""

    def __init__(self, extension: Extension, plugin: Plugin, settings: PluginSettings) -> None:
        self.extension, self.settings, self._plugin = extension, settings, plugin
        self._tasks = Tasks()
        self._events: deque[object] = deque(maxlen=_EVENTS_KEPT)
        self._arrived = asyncio.Event()
        self._unlisten: list[Callable[[], None]] | None = None

    def start(self, bus: EventBus) -> None:
        if self._unlisten is None:
            self._unlisten = [bus.listen(kind, self._enqueue) for kind in self.extension.observes]
            failed = partial(self._plugin.failed, activity="run")
            self._tasks.spawn(keep_running(self._run, failed), f"{self._plugin.name} run")
            self._tasks.spawn(self._observe(), f"{self._plugin.name} observe")

    async def close(self) -> None:
        for unlisten in self._unlisten or ():
            unlisten()
        self._events.clear()
        await self._tasks.close()

    async def _run(self) -> None:
        recovered = partial(self._plugin.succeeded, "run")
        timer = asyncio.get_running_loop().call_later(_RECOVERED_AFTER, recovered)
        try:
            await self.extension.run()
        finally:
            timer.cancel()
        recovered()

    def _enqueue(self, event: object) -> None:
        self._events.append(event)
        self._arrived.set()

    async def _observe(self) -> None:
        while await wait_for(self._arrived, None):
            while self._events:
                event = self._events.popleft()
                activity = f"observe {type(event).__name__}"
                try:
                    async with asyncio.timeout(_OBSERVE_TIMEOUT):
                        await self.extension.observe(event)
                except Exception as error:
                    self._plugin.failed(error, activity)
                else:
                    self._plugin.succeeded(activity)
