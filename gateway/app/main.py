"""Wiring the gateway's parts, and the order in which they start, follow the config and end."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from gateway.app.control_socket import ControlSocket
from gateway.app.host_monitor import HostMonitor
from gateway.app.host_watchdog import HostWatchdog
from gateway.app.housekeeping import Housekeeping
from gateway.app.http import HttpApi
from gateway.app.machine_monitor import MachineMonitor
from gateway.app.operations import GatewayOperations
from gateway.app.plugin_api import PluginApi
from gateway.app.reloading import Reloader
from gateway.app.shutdown import ExitMode, Shutdown
from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks
from gateway.base.version import version
from gateway.builtin.alerts import AdminAlerts, DeliveryAlerts
from gateway.builtin.commands import COMMANDS
from gateway.builtin.login.agents import Agents
from gateway.builtin.login.attempts import Attempts
from gateway.builtin.login.command import LoginCommand
from gateway.builtin.login.pastes import Pastes
from gateway.builtin.operations.machines import MachineOperations
from gateway.builtin.operations.outbox import OutboxOperations
from gateway.builtin.operations.pairing import PairingOperations
from gateway.builtin.operations.rules import RuleOperations
from gateway.builtin.operations.sending import SendOperations
from gateway.builtin.operations.session_search import SessionSearch
from gateway.builtin.operations.sessions import SessionOperations
from gateway.builtin.projects.project_command import ProjectCommand
from gateway.builtin.projects.worktrees_command import WorktreesCommand
from gateway.builtin.sandbox_notices import SandboxNotices
from gateway.builtin.takeover import TakeoverButton
from gateway.builtin.updates.command import UpdateCommand
from gateway.builtin.updates.operations import UpdateOperations
from gateway.channels.channels import Channels
from gateway.config.model import Config, HttpSettings, LiveConfig
from gateway.config.problems import ConfigError
from gateway.config.source import Source
from gateway.contract.backend import Capability
from gateway.contract.views import Address, ChatMoved
from gateway.hosts.client import HostClient, stop_everything
from gateway.inbox.access import Access
from gateway.inbox.attachments import Downloader
from gateway.inbox.dispatcher import Dispatcher
from gateway.inbox.inbox import Inbox
from gateway.inbox.inlet import ChannelInlet
from gateway.inbox.prompt_builder import PromptBuilder
from gateway.inbox.routing import Router
from gateway.inbox.stale import StaleButtons
from gateway.inbox.store_warnings import StoreWarnings
from gateway.inbox.typing_events import TypingEvents
from gateway.kit.retrying import retry_until_stored
from gateway.machines.machines import Machines
from gateway.machines.services import Services
from gateway.machines.stopping import explain, stop_machines
from gateway.outbox.failures import store_alert
from gateway.outbox.files import OutboxFiles
from gateway.outbox.outbox import Outbox
from gateway.outbox.progress import ProgressMessages
from gateway.outbox.sender import OutboxSender
from gateway.plugins.extensions import Extensions
from gateway.plugins.hooks import Hooks
from gateway.plugins.loader import Plugins
from gateway.sessions.child_records import ChildRecords
from gateway.sessions.children import Children
from gateway.sessions.launch import Launcher
from gateway.sessions.machine_wait import MachineWait
from gateway.sessions.manager import SessionManager
from gateway.sessions.placement import Placement
from gateway.sessions.pool import ProcessPool
from gateway.sessions.process import AgentProcess
from gateway.sessions.rule_book import RuleBook
from gateway.sessions.session import Session
from gateway.sessions.sleep import SleepWatch
from gateway.store.database import FILE_NAME, Database, StoreUnavailable
from gateway.tools.relays import ToolRelays
from gateway.tools.server import ToolServer

if TYPE_CHECKING:
    from gateway.tools.endpoint import ToolEndpoint
    from gateway.web.server import WebServer

log = logging.getLogger(__name__)

_DRAIN_TIMEOUT = 1.5


async def serve(
    source: Source, config: Config, error: ConfigError | None, plugins: Plugins, redact: Redactor
) -> ExitMode:
    """Serve until told to end, and say how. `error` is why `config` is the last good one."""
    async with open_app(source, config, plugins, redact) as app:
        gc.freeze()
        gc.enable()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, app.shutdown.request, "stop")
        loop.add_signal_handler(signal.SIGTERM, app.shutdown.request, "leave")
        loop.add_signal_handler(signal.SIGHUP, app.reload_soon)
        if await app.start(error):
            gc.freeze()  # What start-up made lives for good, and scanning it would stall turns.
            log.info("gateway %s is serving, as pid %d", version(), os.getpid())
            await app.shutdown.wait()
    return app.shutdown.mode


@asynccontextmanager
async def open_app(
    source: Source, config: Config, plugins: Plugins, redact: Redactor
) -> AsyncIterator[App]:
    """A gateway that has yet to `start`. Leaving the block ends it as `App.shutdown` says."""
    async with (
        aclosing(Database(config.state_dir / FILE_NAME)) as db,
        HostClient(config.state_dir, controller=True) as host,
    ):
        app = App(source, live := LiveConfig(config), plugins, db, host, redact)
        try:
            yield app
        finally:
            began, closing = time.time(), asyncio.create_task(app.close())
            try:
                if app.shutdown.mode == "stop":  # The wait for absent machines begins at once.
                    await stop_machines(live.current, after=closing)
            finally:
                await closing
    if app.shutdown.mode == "stop":
        try:
            await stop_everything(config.state_dir)
        finally:
            for line in explain(await stop_machines(live.current, tried_since=began)):
                log.warning("%s", line)


class App:
    """Nothing else gets this object: each part is handed the collaborators that it uses."""

    def __init__(
        self,
        source: Source,
        config: LiveConfig,
        plugins: Plugins,
        db: Database,
        host: HostClient,
        redact: Redactor,
    ) -> None:
        self.shutdown = Shutdown()
        self._config, self._db, self._host, self._redact = config, db, host, redact
        self._started_at, self._started = time.time(), asyncio.Event()
        self._tool_endpoint: ToolEndpoint | None = None
        self._tasks = tasks = Tasks()
        self._bus = bus = EventBus()
        hooks = Hooks()
        self._extensions = extensions = Extensions(plugins, hooks, db, bus)

        # Outbox -> Channel
        self._channels = channels = Channels(bus, redact)
        files = OutboxFiles(config, redact)
        self._sender = OutboxSender(config, db, channels, files, bus, redact, self._move_chat)
        outbox = Outbox(db, self._sender, files, channels, redact)
        self._progress = ProgressMessages(db, channels, self._sender, bus, redact)

        # Session -> AgentProcess -> Host
        self._access = access = Access(config, db, outbox, channels)
        self._rules = rules = RuleBook(db)
        self._tools = ToolServer(db, extensions, access, redact)
        self._machines = machines = Machines(config, db, host, bus, redact)
        self._services = Services(machines, bus)
        launcher = Launcher(config, machines, plugins, extensions, hooks, self._with_relay)
        self._pool = pool = ProcessPool(config, machines)
        placement = Placement(config, machines, pool)
        self._sleep = SleepWatch()
        self._checkpoint_tasks = Tasks()
        make_process = partial(
            AgentProcess,
            launcher=launcher,
            pool=pool,
            machine_wait=MachineWait(machines, placement),
            tools=self._tools.handle,
        )
        make_session = partial(
            Session,
            db=db,
            outbox=outbox,
            progress=self._progress,
            launcher=launcher,
            hooks=hooks,
            rights=access,
            rules=rules,
            sleep=self._sleep,
            make_process=make_process,
            checkpoint_tasks=self._checkpoint_tasks,
            bus=bus,
            redact=redact,
        )
        self._sessions = sessions = SessionManager(
            config, db, outbox, access, placement, make_session
        )
        child_records = ChildRecords(config, machines, placement, access)
        self._children = Children(db, sessions, child_records, hooks, bus)
        self._relays = ToolRelays(db, machines, sessions, pool, self._tools)

        # Channel -> Inbox -> Session
        downloader = Downloader(config, channels, hooks)
        router = Router(db, sessions, machines, outbox, self._progress)
        prompts = PromptBuilder(config, sessions, router, downloader, outbox)
        self._dispatcher = Dispatcher(
            config, db, access, sessions, router, prompts, extensions, outbox, bus, redact
        )
        self._inbox = inbox = Inbox(config, db, access, self._dispatcher, outbox, bus, redact)
        self._store_warnings = StoreWarnings(db, channels, access, sessions, self._waiting_chats)
        attempts, agents = (
            Attempts(db, outbox),
            Agents(config, db, machines, launcher, sessions),
        )
        self._login = LoginCommand(agents, attempts, tasks)
        pastes = Pastes(config, attempts, self._login, access, channels, outbox)
        self._make_inlet = partial(
            ChannelInlet,
            inbox=inbox,
            outbox=outbox,
            access=access,
            db=db,
            warnings=self._store_warnings,
            extensions=extensions,
            sessions=sessions,
            typing_events=TypingEvents(db, access, inbox, sessions, tasks),
            store_alert=partial(store_alert, bus),
            move_chat=self._move_chat,
            without_codes=pastes.without_codes,
        )

        # Beside the way of a message
        alerts = AdminAlerts(channels, access, outbox, tasks)
        self._delivery_alerts = DeliveryAlerts(db, alerts, bus)
        SandboxNotices(config, db, sessions, outbox, bus, tasks)
        self._host_watchdog = HostWatchdog(config, machines, sessions)
        self._host_monitor = HostMonitor(machines.own, pool, launcher)
        self._machine_monitor = MachineMonitor(
            machines, sessions, pool, launcher, self._relays, bus
        )
        self._http = HttpApi(self.build_web_server, alerts)
        self._reloader = Reloader(
            source, config, plugins, access, sessions, alerts, redact, self._apply_config
        )
        self._control = ControlSocket(config.current.state_dir, extensions, self._reloader, redact)
        self._housekeeping = Housekeeping(
            config,
            db,
            machines,
            sessions,
            launcher,
            channels,
            self._sender,
            (files.folder, downloader.folder),
        )
        self._make_api = partial(
            PluginApi,
            config=config,
            db=db,
            machines=machines,
            services=self._services,
            channels=channels,
            access=access,
            alerts=alerts,
            inbox=inbox,
            outbox=outbox,
            sessions=sessions,
            children=self._children,
            extensions=extensions,
            bus=bus,
            redact=redact,
        )
        self._machine_operations = MachineOperations(machines, pool, redact)
        restart = partial(self.shutdown.request, "restart")
        extensions.add_built_in(
            *(commands(self._make_api("builtin")) for commands in (*COMMANDS, UpdateCommand)),
            ProjectCommand(machines, sessions),
            WorktreesCommand(db, machines, sessions),
            StaleButtons(db, outbox, sessions, self._dispatcher.dispatch),
            self._login,
            TakeoverButton(config, sessions),
            UpdateOperations(config, db, machines, outbox, tasks, redact, restart),
            GatewayOperations(
                config=config,
                db=db,
                plugins=plugins,
                channels=channels,
                sessions=sessions,
                host=self._host_monitor,
                watchdog=self._host_watchdog,
                machines=self._machine_operations,
                http=self._http,
                reloader=self._reloader,
                shutdown=self.shutdown,
                started_at=self._started_at,
            ),
            self._machine_operations,
            PairingOperations(access, sessions, alerts),
            OutboxOperations(db, self._sender),
            SessionOperations(db, sessions, redact),
            SessionSearch(config, db, sessions),
            RuleOperations(rules, sessions, bus, tasks),
            SendOperations(config, sessions, inbox, outbox),
        )

    async def start(self, config_error: ConfigError | None = None) -> bool:
        """False if the gateway was told to end while it waited for its store."""
        await self._http.apply(self._config.current.http)  # First: a port in use fails at once.
        if not await self._until_stored(self._recover):
            return False
        self._tasks.spawn(self._sleep.run(), "sleep watch")
        self._tasks.spawn(self._host_monitor.run(), "host monitor")
        self._tasks.spawn(self._host_watchdog.run(), "host watchdog")
        self._tasks.spawn(self._machine_monitor.run(), "machine monitor")
        self._tasks.spawn(self._services.run(), "completions of other machines")
        if not await self._until_stored(self._resume_work):
            return False
        await self._control.open()
        self._started.set()
        await self._reloader.start(config_error)
        self._tasks.spawn(
            retry_until_stored(self._sessions.finish_deletions), "interrupted deletions"
        )
        self._tasks.spawn(retry_until_stored(self._login.recover), "interrupted logins")
        self._tasks.spawn(self._reloader.watch(), "config watcher")
        self._tasks.spawn(self._housekeeping.run(), "housekeeping")
        self._tasks.spawn(self._delivery_alerts.run(), "delivery alerts")
        return True

    async def _recover(self) -> None:
        await self._access.load()
        await self._rules.load()
        await self._machines.recover()
        await self._apply_config_for_agents()
        await self._machines.apply()
        await self._sessions.recover()
        self._children.resume()

    async def _resume_work(self) -> None:
        await self._apply_config_for_people()
        await self._progress.start()
        await self._dispatcher.start()
        await self._access.enforce(self._sessions.active())

    async def _until_stored(self, stage: Callable[[], Awaitable[None]]) -> bool:
        """Repeat a stage of the start. Meanwhile people are warned, and the operator is heard."""
        for pause in backoff(0.5, 10):
            try:
                await stage()
                return True
            except StoreUnavailable as error:
                log.error("waiting for the store: %s", error)
            await self._channels.apply(self._config.current, self._make_inlet)
            await self._control.open()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.shutdown.wait(), pause)
                break
        return False

    def _with_relay(self, machine: str) -> AbstractAsyncContextManager[None]:
        return self._relays.serving(machine)

    def _waiting_chats(self) -> set[Address]:
        """The chats in which somebody waits for the gateway."""
        at_work = [s.record.address for s in self._sessions.active() if s.view.state != "idle"]
        return {*at_work, *self._dispatcher.busy_chats(), *self._sender.busy_chats()}

    def reload_soon(self) -> None:
        async def reload() -> None:
            await self._started.wait()
            await self._reloader.reload_quietly()

        self._tasks.spawn(reload(), "reload")

    async def close(self) -> None:
        """Take nothing new, then finish what is quick. The store keeps the rest for next time."""
        self._pool.pause()
        if self.shutdown.mode == "stop":
            await self._machines.owe_stops()
        await self._tasks.close()
        await self._channels.stop_receiving()
        await self._http.close()
        await self._dispatcher.close()
        await self._control.close()
        await self._relays.close()
        if self._tool_endpoint:
            await self._tool_endpoint.close()
        if stopping := self.shutdown.mode == "stop":
            log.info("stopping every agent")
            await self._pool.end_all("shutdown")
        await self._checkpoint_tasks.drain(_DRAIN_TIMEOUT)
        await self._pool.close()
        await self._checkpoint_tasks.close()
        await self._extensions.close()
        await self._children.close()
        await self._machines.close(stop=stopping)
        await self._sender.drain(_DRAIN_TIMEOUT)
        grace = _DRAIN_TIMEOUT if stopping else 0
        await asyncio.gather(self._progress.close(grace), self._sender.close())
        await self._store_warnings.close()
        await self._channels.close()

    async def _apply_config(self) -> None:
        await self._http.reapply(self._config.current.http)  # First: a withdrawn key ends at once.
        await self._apply_config_for_agents()
        await self._machines.apply()
        await self._apply_config_for_people()

    async def _apply_config_for_agents(self) -> None:
        config = self._config.current
        await self._extensions.apply(config.plugins, self._make_api)
        backends = [config.backends[agent.backend] for agent in config.agents.values()]
        needed = any(Capability.TOOLS_HTTP in backend.capabilities for backend in backends)
        if needed and not self._tool_endpoint:
            from gateway.tools.endpoint import ToolEndpoint  # A web server is slow to import.

            endpoint = ToolEndpoint(self._db, self._sessions, self._tools)
            self._machines.own.hosts.tools_url = await endpoint.open()
            self._tool_endpoint = endpoint

    async def _apply_config_for_people(self) -> None:
        await self._channels.apply(self._config.current, self._make_inlet)
        await self._sender.wake_all()
        self._extensions.start()

    def build_web_server(self, settings: HttpSettings) -> WebServer:
        from gateway.web.answers import Answers
        from gateway.web.events import Events
        from gateway.web.files import Files
        from gateway.web.messages import Messages
        from gateway.web.metrics import Metrics
        from gateway.web.operations import Operations
        from gateway.web.processes import Processes
        from gateway.web.projects import Projects
        from gateway.web.server import WebServer
        from gateway.web.transcript import Transcript

        config, db, sessions, bus = self._config, self._db, self._sessions, self._bus
        extensions, redact = self._extensions, self._redact
        processes = Processes(self._machines, sessions, self._tasks)
        machines = self._machine_operations.listing
        metrics = Metrics(
            db, self._channels, sessions, machines, processes, bus, redact, self._started_at
        )
        routes = [
            *Messages(config, db, self._inbox, sessions, Answers(db, sessions, bus, redact)).routes,
            *Files(config, sessions).routes,
            *Projects(config, self._machines, sessions).routes,
            Transcript(db, sessions, redact).route,
            Events(extensions, bus, redact).route,
            processes.route,
            metrics.route,
        ]
        operations = Operations(db, extensions, sessions)
        return WebServer(settings, routes, operations, extensions, redact, self._started)

    async def _move_chat(self, old: Address, new: Address) -> None:
        await self._sessions.move_chat(old, new)
        await self._sender.wake_all()
        self._bus.publish(ChatMoved(old, new))
