"""One sandbox: a launch of the outer host, which is started on first use and ends when idle."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from gateway.base.events import EventBus
from gateway.base.tasks import Tasks, keep_running, log_retry
from gateway.config.model import LiveConfig
from gateway.contract.backend import LaunchError
from gateway.host.results import HostInfo
from gateway.host.wire import Frame
from gateway.hosts import sandboxed
from gateway.hosts.client import Exit, HostUnavailable
from gateway.hosts.connection import Connection
from gateway.hosts.errors import NoSandbox
from gateway.hosts.sandboxed import SandboxClient
from gateway.sandboxes import activity, notices, records
from gateway.sandboxes.output import Refusals, explain
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.records import Record
from gateway.sandboxes.system import System

log = logging.getLogger(__name__)

#: So long a sandbox with no agent or service waits for a further request.
_LINGER = 4.0
_POLL = 2.0
_POLL_TIMEOUT = 6.0
#: A host that fails so many polls in a row is frozen. They are counted, so that a sleep is none.
_MAX_FAILURES = 10
#: One that ends unasked so many times in a row, each within `_SHORT_RUN`, waits for a request.
_MAX_SHORT_RUNS = 3
_SHORT_RUN = 30.0


class Sandbox(SandboxClient):
    """The client of the host inside. With no sandbox to be had, a request raises `NoSandbox`."""

    def __init__(
        self,
        plan: Plan,
        config: LiveConfig,
        system: System,
        tasks: Tasks,
        bus: EventBus,
        on_completions: Callable[[], None],
    ) -> None:
        super().__init__(system.socket(plan.name))
        self._system, self._records_dir = system, config.current.own_state_dir
        self.plan, self.launch_id = plan, f"{sandboxed.LAUNCH_PREFIX}{plan.name}"
        #: What the host inside last gave for `service.completions`, unchecked.
        self.completions: list[Any] = []
        #: As `Client.spool_errors`, at the last poll.
        self.last_spool_errors: dict[str, str] = {}
        self._config, self._host, self._tasks, self._bus = config, system.host, tasks, bus
        self._on_completions = on_completions
        self._lock = asyncio.Lock()  # Held while it starts or ends.
        self._watcher: asyncio.Task[None] | None = None
        self._requests, self._used_at = 0, time.monotonic()
        self._short_runs, self._real_folder = 0, plan.folder
        self._remembered_pids: dict[int, int] = {}

    @property
    def in_use(self) -> bool:
        """Whether it runs, or is about to."""
        return self._watcher is not None or self._lock.locked()

    @property
    def outdated(self) -> bool:
        """Whether the config has changed so that it would not be built again."""
        config, plan = self._config.current, self.plan
        return not config.is_confined(plan.agent) or plan != Plan.of(
            config, plan.agent, plan.folder, plan.tools_url
        )

    @property
    def too_loose(self) -> bool:
        """Whether it reaches something that the config has since taken from its agent."""
        agent = self._config.current.agents.get(self.plan.agent)
        return not agent or bool(agent.confine and self.plan.grants - agent.confine.grants)

    def adopt(self, record: Record) -> None:
        """Take over from an earlier gateway."""
        self._begin_watching(record)
        self._tasks.spawn(self._upgrade(), f"upgrade of {self.launch_id}")

    async def _upgrade(self) -> None:
        """A host that cannot upgrade serves on until the sandbox ends."""
        try:
            async with SandboxClient(self._socket) as inside:
                await inside.upgrade_if_outdated()
        except activity.NO_ANSWER as error:
            log.info("the host in a sandbox of %s was not upgraded: %r", self.plan.agent, error)

    def holds(self, real_path: str) -> bool:
        return Path(real_path).is_relative_to(self._real_folder)

    async def live_services(self) -> int:
        """Asking does not count as a use, so it keeps no idle sandbox from ending."""
        with suppress(*activity.NO_ANSWER):
            async with SandboxClient(self._socket) as inside:
                return await activity.live_services(inside)
        return 0

    async def outer_pid(self, pid: int) -> int:
        """The pid that a process inside has outside. If it has ended, the sandbox's own."""
        return (await self.outer_pids({pid})).get(pid) or await self._pid() or 0

    async def outer_pids(self, wanted: Set[int]) -> Mapping[int, int]:
        """Another machine's are remembered: asking is slow there, and they are only ever shown."""
        if wanted - self._remembered_pids.keys():
            root = await self._pid()
            found = await self._system.outer_pids(root) if root else {}
            if not self.plan.machine:
                return found
            self._remembered_pids = found
        return self._remembered_pids

    async def stop(self, launch: str) -> Exit | None:
        with suppress(NoSandbox):
            return await super().stop(launch)
        return None

    async def forget(self, launch: str) -> None:
        with suppress(NoSandbox):
            await super().forget(launch)

    async def _call(
        self, op: str, fields: Mapping[str, Any], timeout: float, body: bytes = b""
    ) -> Frame:
        self._requests += 1
        try:
            return await super()._call(op, fields, timeout, body)
        finally:
            self._requests, self._used_at = self._requests - 1, time.monotonic()

    # Starting

    async def _reconnect(self) -> Connection:
        async with self._lock:
            self._real_folder = await self._system.real_path(self.plan.folder)
            try:
                connection = await self._dial_while(self._pid)
            except TimeoutError:
                raise HostUnavailable("the sandbox's host does not answer", "timeout") from None
            connection = connection or await self._start()
            if not self._watcher:
                self._begin_watching(Record(self.plan))
            return connection

    async def _pid(self) -> int | None:
        launches = await self._host.launches()
        return next((e.pid for e in launches if e.id == self.launch_id and e.alive), None)

    async def _start(self) -> Connection:
        ended_unasked = self._watcher is not None
        try:
            await self._spawn()
            self._stop_watching()  # Not sooner: if the outer host refuses, the watcher tries again.
            if connection := await self._dial_while(self._pid):
                return connection
            output = await self._host.read(self.launch_id, 0)
            raise LaunchError(explain(self._config.current, output.data))
        except (LaunchError, TimeoutError) as error:
            await self._end(with_host_files=True)  # They may be why its host does not start.
            if ended_unasked:  # No host is left to tell of its services.
                self._bus.publish(notices.ended(self.plan, f"It cannot be built again: {error}"))
            where = f" on the machine {self.plan.machine}" if self.plan.machine else ""
            raise NoSandbox(f"its sandbox could not be built{where}: {error}") from error

    async def _spawn(self) -> None:
        if self.outdated:
            raise LaunchError("its settings have changed.")
        await self._host.forget(self.launch_id)
        self._remembered_pids = {}
        built = await self._system.build(self.plan)
        await asyncio.to_thread(records.save, self._records_dir, Record(self.plan))
        await self._host.spawn(
            self.launch_id, built.argv, cwd=str(built.cwd), env=built.env, persist=True
        )
        log.info("starting a sandbox for %s in %s", self.plan.agent, self.plan.folder)
        for warning in built.warnings:
            self._bus.publish(notices.warning(self.plan, warning))

    # While it runs

    def _begin_watching(self, record: Record) -> None:
        watch = partial(self._watch, Refusals(record, self._config, self._bus))
        self._watcher = self._tasks.spawn(keep_running(watch, self._failed), self.launch_id)

    def _failed(self, error: Exception) -> None:
        """That a machine is out of reach is logged once, and not for each of its sandboxes."""
        _, other = ExceptionGroup("", [error]).split(HostUnavailable)
        if other or not self.plan.machine:
            log_retry(self.launch_id, error)

    def _stop_watching(self) -> None:
        if self._watcher and self._watcher is not asyncio.current_task():
            self._watcher.cancel()
        self._watcher, self.completions, self.last_spool_errors = None, [], {}

    async def _watch(self, refusals: Refusals) -> None:
        await self._system.wait_until_in_reach()
        began = time.monotonic()
        while True:
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(refusals.follow(self._host, self.launch_id))
                polling = group.create_task(self._poll_until_idle())
                await asyncio.wait([reading, polling], return_when=asyncio.FIRST_COMPLETED)
                reading.cancel()
                polling.cancel()
            if not reading.cancelled():
                break
            if await self._end_unless_used_since(polling.result()):
                return
        await self._start_again(ran_for=time.monotonic() - began)

    async def _start_again(self, ran_for: float) -> None:
        """It has ended unasked. A new host there tells what became of the agents and services."""
        self._short_runs = self._short_runs + 1 if ran_for < _SHORT_RUN else 0
        await asyncio.sleep(_POLL)
        if self._short_runs < _MAX_SHORT_RUNS:
            # This task is cancelled as soon as the sandbox has been spawned, or given up.
            await keep_running(self._use, self._failed)
            return
        async with self._lock:
            await self._end(with_host_files=False)
        why = "It keeps ending, so it is not started again until it is needed."
        self._bus.publish(notices.ended(self.plan, why))

    async def _use(self) -> None:
        with suppress(NoSandbox):
            await self.ping()

    async def _poll_until_idle(self) -> float:
        """Fetch what its host has to report, or end a frozen one. Returns when it was last used."""
        failures = 0
        async with SandboxClient(self._socket, controller=True) as inside:
            while True:
                began, outer = time.monotonic(), self._host.info
                try:
                    async with asyncio.timeout(_POLL_TIMEOUT):
                        reply = await inside.request("service.completions", timeout=_POLL)
                        self._take_completions(list(reply["completions"]))
                        self.last_spool_errors = await activity.spool_errors(inside, self.plan.name)
                        used_at = self._used_at
                        unused = not self._requests and time.monotonic() - used_at > _LINGER
                        if unused and not await activity.is_busy(inside):
                            return used_at
                    failures = 0
                except activity.NO_ANSWER:
                    failures += await self._link_has_held(outer)
                if failures >= _MAX_FAILURES:
                    log.error("ending a sandbox of %s: its host does not answer", self.plan.agent)
                    await self._host.stop(self.launch_id)
                await asyncio.sleep(began + _POLL - time.monotonic())

    async def _link_has_held(self, outer: HostInfo | None) -> bool:
        """A sandbox is to blame only if the outer host still answers, on the same connection."""
        if not self.plan.machine:
            return True
        with suppress(HostUnavailable):
            await self._host.ping()
            return self._host.info is outer
        return False

    def _take_completions(self, completions: list[Any]) -> None:
        self.completions = completions
        if completions:
            self._on_completions()

    # Ending

    async def discard(self) -> None:
        """End it, whatever runs there."""
        async with self._lock:
            await self._end(with_host_files=True)

    async def _end_unless_used_since(self, used_at: float) -> bool:
        async with self._lock:
            if self._requests or self._used_at != used_at:
                return False
            await self._end(with_host_files=self.outdated)
        log.info("the idle sandbox of %s in %s has ended", self.plan.agent, self.plan.folder)
        return True

    async def _end(self, *, with_host_files: bool) -> None:
        """From here on a request waits for the lock, and then starts the sandbox anew."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
        await self._host.forget(self.launch_id)
        await self._system.clear(self.plan, with_host_files=with_host_files)
        await asyncio.to_thread(records.delete, self._records_dir, self.plan)
        self._short_runs = 0
        self._stop_watching()
