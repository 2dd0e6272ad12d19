"""One sandbox: a launch of the outer host, which is started on first use and ends when idle."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.tasks import Tasks, keep_running, log_retry
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import LaunchError
from gateway.contract.settings import ADDRESS
from gateway.host.results import ServiceStatus
from gateway.host.wire import Frame
from gateway.hosts import sandboxed
from gateway.hosts.client import HostClient, HostError, HostUnavailable, UnknownLaunch
from gateway.hosts.connection import Connection
from gateway.hosts.errors import NoSandbox
from gateway.hosts.sandboxed import SandboxClient
from gateway.sandboxes import command, notices, records
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.records import Record

log = logging.getLogger(__name__)

#: So long a sandbox with no agent or service waits for a further request.
_LINGER = 4.0
_POLL = 2.0
_POLL_TIMEOUT = 6.0
#: A host that fails so many polls in a row is frozen. They are counted, so that a sleep is none.
_MAX_FAILURES = 10
_LONG_POLL = 600.0
_TRIM_EVERY = 1 << 20
_MAX_LOGGED = 1000  # Refused addresses, while it runs.
_SHUTDOWN_TIMEOUT = 7.0


class Sandbox(SandboxClient):
    """The client of the host inside. With no sandbox to be had, a request raises `NoSandbox`."""

    def __init__(
        self,
        plan: Plan,
        config: LiveConfig,
        host: HostClient,
        tasks: Tasks,
        bus: EventBus,
        on_completions: Callable[[], None],
    ) -> None:
        self._state_dir = config.current.state_dir
        super().__init__(sandboxed.socket_path(self._state_dir, plan.name))
        self.plan, self.launch_id = plan, f"{sandboxed.LAUNCH_PREFIX}{plan.name}"
        #: What the host inside last gave for `service.completions`, unchecked.
        self.completions: list[Any] = []
        self._config, self._host, self._tasks, self._bus = config, host, tasks, bus
        self._on_completions = on_completions
        self._lock = asyncio.Lock()  # Held while it starts or ends.
        self._watcher: asyncio.Task[None] | None = None
        self._requests, self._used_at = 0, time.monotonic()
        self._offset, self._refused, self._real_folder = 0, set[str](), plan.folder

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
        self._offset = record.offset
        self._begin_watching()

    def holds(self, real_path: str) -> bool:
        return Path(real_path).is_relative_to(self._real_folder)

    async def live_services(self) -> int:
        """Asking does not count as a use, so it keeps no idle sandbox from ending."""
        with suppress(HostError, LookupError, TypeError):
            async with SandboxClient(self._socket) as inside:
                return await _live_services(inside)
        return 0

    async def outer_pid(self, pid: int) -> int:
        """The pid that a process inside has outside. If it has ended, the sandbox's own."""
        return (await self.outer_pids()).get(pid) or await self._pid() or 0

    async def outer_pids(self) -> dict[int, int]:
        root = await self._pid()
        return await asyncio.to_thread(sandboxed.outer_pids, root) if root else {}

    async def shut_down(self) -> None:
        """Give its services their grace, which the outer host's teardown would not."""
        with suppress(HostError, TimeoutError, LookupError, TypeError):
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT), SandboxClient(self._socket) as inside:
                if await _is_busy(inside):  # Its record stays, for the next gateway to tell of it.
                    await inside.request("shutdown")
                    await inside.disconnected()
                else:
                    await self._clear(with_host_files=False)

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
            try:
                return await self._reach()
            except LaunchError as error:
                await self._clear(with_host_files=True)  # They may be why its host does not start.
                raise NoSandbox(f"its sandbox could not be built: {error}") from error

    async def _reach(self) -> Connection:
        self._real_folder = await asyncio.to_thread(self.plan.folder.resolve)
        started, deadline = False, time.monotonic() + sandboxed.START_TIMEOUT
        for pause in backoff(0.01, 0.1):
            if await self._pid():
                with suppress(HostUnavailable):
                    connection = await super()._reconnect()
                    if started or not self._watcher:
                        self._begin_watching()
                    return connection
            elif started:
                raise LaunchError(await self._why_it_ended())
            else:
                await self._start()
                started = True
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(pause)
        if started:
            raise LaunchError(f"it did not start within {sandboxed.START_TIMEOUT:g} s.")
        raise HostUnavailable("the host in the sandbox does not answer", "timeout")

    async def _pid(self) -> int | None:
        launches = await self._host.launches()
        return next((e.pid for e in launches if e.id == self.launch_id and e.alive), None)

    async def _start(self) -> None:
        if self.outdated:
            raise LaunchError("its settings have changed.")
        self._stop_watching()
        await self._host.forget(self.launch_id)
        built = await command.for_host(self._config.current, self.plan)
        self._offset, self._refused = 0, set()
        await asyncio.to_thread(records.save, self._state_dir, Record(self.plan))
        await self._host.spawn(
            self.launch_id, built.argv, cwd=str(built.cwd), env=built.env, persist=True
        )
        log.info("starting a sandbox for %s in %s", self.plan.agent, self.plan.folder)
        for warning in built.warnings:
            self._bus.publish(notices.warning(self.plan, warning))

    async def _why_it_ended(self) -> str:
        output = await self._host.read(self.launch_id, 0)
        lines = output.data.decode(errors="replace").splitlines()
        return command.runtime_of(self._config.current).explain(lines)

    # While it runs

    def _begin_watching(self) -> None:
        self._stop_watching()
        name = f"sandbox {self.plan.name}"
        self._watcher = self._tasks.spawn(keep_running(self._watch, partial(log_retry, name)), name)

    def _stop_watching(self) -> None:
        if self._watcher and self._watcher is not asyncio.current_task():
            self._watcher.cancel()
        self._watcher, self.completions = None, []

    async def _watch(self) -> None:
        while True:
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._read_output())
                polling = group.create_task(self._poll_until_idle())
                await asyncio.wait([reading, polling], return_when=asyncio.FIRST_COMPLETED)
                reading.cancel()
                polling.cancel()
            if not reading.cancelled():
                break
            if await self._end_unless_used_since(polling.result()):
                return
        # It has ended unasked. A new host there tells what became of the agents and services.
        await asyncio.sleep(_POLL)
        with suppress(NoSandbox):
            await self.ping()

    async def _read_output(self) -> None:
        """Tell of each address that is refused, until the sandbox ends."""
        offset, unfinished = self._offset, b""
        with suppress(UnknownLaunch):
            while True:
                output = await self._host.read(
                    self.launch_id, offset, trim=self._offset, wait=_LONG_POLL
                )
                lines, _, unfinished = (unfinished[-4096:] + output.data).rpartition(b"\n")
                for address in await asyncio.to_thread(_refused_in, lines, self._config.current):
                    self._report_refusal(address)
                if output.exit:
                    return
                if (offset := output.end) - self._offset > _TRIM_EVERY:
                    record = Record(self.plan, offset)
                    await asyncio.to_thread(records.save, self._state_dir, record)
                    self._offset = offset
                await asyncio.sleep(0.1)  # The runtime logs every connection.

    def _report_refusal(self, address: str) -> None:
        if address in self._refused or len(self._refused) >= _MAX_LOGGED:
            return
        log.info("the sandbox of %s refused %s", self.plan.agent, address)
        self._refused.add(address)
        if len(self._refused) <= notices.MAX_REFUSALS:
            self._bus.publish(notices.refusal(self._config.current, self.plan, address))
        elif len(self._refused) == notices.MAX_REFUSALS + 1:
            self._bus.publish(notices.too_many_refusals(self.plan))

    async def _poll_until_idle(self) -> float:
        """Fetch the ends of services, and end a frozen host. Returns the time of the last use."""
        failures = 0
        async with SandboxClient(self._socket, controller=True) as inside:
            while True:
                began = time.monotonic()
                try:
                    async with asyncio.timeout(_POLL_TIMEOUT):
                        reply = await inside.request("service.completions", timeout=_POLL)
                        self._take_completions(list(reply["completions"]))
                        used_at = self._used_at
                        unused = not self._requests and time.monotonic() - used_at > _LINGER
                        if unused and not await _is_busy(inside):
                            return used_at
                    failures = 0
                except (HostError, TimeoutError, LookupError, TypeError):
                    failures += 1
                if failures >= _MAX_FAILURES:
                    log.error("ending a sandbox of %s: its host does not answer", self.plan.agent)
                    await self._host.stop(self.launch_id)
                await asyncio.sleep(began + _POLL - time.monotonic())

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
        await self._clear(with_host_files=with_host_files)

    async def _clear(self, *, with_host_files: bool) -> None:
        await self._host.forget(self.launch_id)
        clear = partial(command.clear, with_host_files=with_host_files)
        await asyncio.to_thread(clear, self._state_dir, self.plan)
        await asyncio.to_thread(records.delete, self._state_dir, self.plan)
        self._stop_watching()


def _refused_in(output: bytes, config: Config) -> list[str]:
    """An agent can write to the runtime's output too, so each address is checked."""
    lines = output.decode(errors="replace").splitlines()
    found = (each.refused(line) for each in config.sandbox_runtimes.values() for line in lines)
    return [a for a in dict.fromkeys(found) if a and ADDRESS.fullmatch(a)]


async def _is_busy(inside: SandboxClient) -> bool:
    return bool(
        any(launch.alive for launch in await inside.launches())
        or await _live_services(inside)
        or (await inside.request("ping"))["commands"]  # An earlier gateway may have begun one.
        or (await inside.request("service.completions"))["completions"]
    )


async def _live_services(inside: SandboxClient) -> int:
    listed = (await inside.request("service.list"))["services"]
    return sum(ServiceStatus.from_json(status).live for status in listed)
