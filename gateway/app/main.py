"""A gateway's life: the order in which its parts start, follow the config, and end."""

import asyncio
import gc
import importlib
import logging
import os
import signal
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from gateway.app import housekeeping
from gateway.app.context import Context
from gateway.app.control_socket import SocketServer
from gateway.app.core import Core, Farewell
from gateway.app.operations import GatewayOperations, HttpState
from gateway.app.plugin_api import Facade
from gateway.app.reloading import Reloader
from gateway.base.markdown import escape
from gateway.base.redaction import Redactor
from gateway.base.version import version
from gateway.builtin.commands.general import GeneralCommands
from gateway.builtin.commands.session import SessionCommands
from gateway.builtin.commands.setting import SettingCommands
from gateway.builtin.commands.turn import TurnCommands
from gateway.builtin.commands.workspace import WorkspaceCommands
from gateway.builtin.session_operations import SessionOperations
from gateway.builtin.updates.extension import Updates
from gateway.config.loading import Source
from gateway.config.model import Config
from gateway.config.problems import ConfigError
from gateway.contract.backend import Capability
from gateway.hosts.client import HostClient, stop_everything
from gateway.plugins.loader import Plugins
from gateway.store.database import FILE_NAME, Database

if TYPE_CHECKING:
    from gateway.tools.endpoint import ToolEndpoint
    from gateway.web.server import WebServer

log = logging.getLogger(__name__)

_LAST_DELIVERIES = 1.5


async def serve(
    source: Source, config: Config, error: ConfigError | None, plugins: Plugins, redact: Redactor
) -> Farewell:
    """Serve until told to end, and say how. `error` is why `config` is the last good one."""
    async with (
        Database(config.state_dir / FILE_NAME) as db,
        HostClient(config.state_dir, controller=True) as host,
    ):
        farewell = await App(Context(config, plugins, db, host, redact), source).run(error)
    if farewell == "stop":
        await stop_everything(config.state_dir)
    return farewell


class App:
    def __init__(self, context: Context, source: Source) -> None:
        self._context = context
        self._core = core = Core(context)
        self._reloader = reloader = Reloader(core, source, self._follow_config)
        self._tool_endpoint: ToolEndpoint | None = None
        self._web: WebServer | None = None
        self._http = HttpState()
        self._started = asyncio.Event()
        self._servers = AsyncExitStack()
        core.extensions.add_built_in(
            SessionCommands(core),
            TurnCommands(core),
            SettingCommands(core),
            WorkspaceCommands(core),
            GeneralCommands(core, reloader),
            Updates(core),
            GatewayOperations(core, reloader, self._http),
            SessionOperations(core),
        )

    async def run(self, config_error: ConfigError | None) -> Farewell:
        core, loop = self._core, asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, core.end, "stop")
        loop.add_signal_handler(signal.SIGTERM, core.end, "leave")
        loop.add_signal_handler(signal.SIGHUP, self._reload_soon)
        try:
            await self._start(config_error)
            gc.freeze()  # What start-up made lives for good, and scanning it would stall turns.
            log.info("gateway %s is serving, as pid %d", version(), os.getpid())
            await core.ending.wait()
        finally:
            await self._wind_down()
        return core.farewell or "leave"

    async def _start(self, config_error: ConfigError | None) -> None:
        core = self._core
        await self._follow_config_for_http()  # First, so that a port in use fails a start at once.
        await core.access.load()
        await self._follow_config_for_agents()
        await core.registry.start()
        core.tasks.spawn(core.keeper.run(), "host keeper")
        await self._follow_config_for_people()
        await core.progress.start([runner.id for runner in core.registry.active()])
        await core.dispatcher.start()
        await core.enforce_access()
        control = SocketServer(core)
        self._servers.push_async_callback(control.close)
        await control.open()
        self._started.set()
        if config_error:
            self._reloader.complain(config_error)
        else:
            await self._reloader.remember()
        core.tasks.spawn(core.catalog.finish_interrupted(), "interrupted deletions")
        core.tasks.spawn(self._reloader.watch(), "config watcher")
        core.tasks.spawn(housekeeping.run(core), "housekeeping")

    async def _follow_config(self) -> None:
        try:
            await self._follow_config_for_http()  # First, so that a withdrawn key ends at once.
            self._http.error = None
        except OSError as error:
            self._complain_of_http(error)
        await self._follow_config_for_agents()
        await self._follow_config_for_people()

    async def _follow_config_for_http(self) -> None:
        settings = self._context.config.http
        if settings and not self._web:
            await asyncio.to_thread(importlib.import_module, "gateway.web.server")  # It is slow.
            from gateway.web.server import WebServer

            self._web = WebServer(self._core, settings, self._started)
        if self._web:
            try:
                await self._web.follow(settings)
            finally:
                self._http.url = self._web.url

    def _complain_of_http(self, error: OSError) -> None:
        text = f"{error} It stays at {self._http.url}." if self._http.url else str(error)
        log.error("%s", text)
        if text != self._http.error:
            self._http.error = text
            self._core.alert(f"⚠️ {escape(text)}")

    async def _follow_config_for_agents(self) -> None:
        core, config = self._core, self._context.config
        await core.extensions.apply(partial(Facade, core))
        backends = [config.backends[agent.backend] for agent in config.agents.values()]
        needed = any(Capability.TOOLS_HTTP in backend.capabilities for backend in backends)
        if needed and not self._tool_endpoint:
            from gateway.tools.endpoint import ToolEndpoint  # A web server is slow to import.

            self._tool_endpoint = ToolEndpoint(self._context, core.registry, core.tools)
            self._servers.push_async_callback(self._tool_endpoint.close)
            core.launcher.tools_url = await self._tool_endpoint.open()

    async def _follow_config_for_people(self) -> None:
        core = self._core
        await core.channels.apply(core.inlet_for)
        await core.courier.resume()
        core.extensions.run()

    def _reload_soon(self) -> None:
        async def reload() -> None:
            await self._started.wait()
            await self._reloader.reload_quietly()

        self._core.tasks.spawn(reload(), "reload")

    async def _wind_down(self) -> None:
        core = self._core
        core.supervisor.open.clear()
        await core.tasks.close()
        await core.channels.stop_receiving()
        if self._web:
            await self._web.close()
        await core.dispatcher.close()
        await self._servers.aclose()
        if core.farewell == "stop":
            log.info("stopping every agent")
            await core.keeper.end_agents("shutdown")
        await core.supervisor.close()
        await core.extensions.close()
        await core.courier.drain(_LAST_DELIVERIES)
        await core.progress.close(_LAST_DELIVERIES if core.farewell == "stop" else 0)
        await core.courier.close()
        await core.channels.close()
