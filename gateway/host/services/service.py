"""One service: its runs, its readiness, its relaunches and its end."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from gateway.host.errors import HostError, SpawnFailed
from gateway.host.handover import SavedService
from gateway.host.notifier import Notifier
from gateway.host.orphans import ORPHAN_GRACE
from gateway.host.peer import Peer
from gateway.host.results import ServiceState, ServiceStatus
from gateway.host.services import policy, shell, waiting
from gateway.host.services.log import Log
from gateway.host.services.record import Completion, Record
from gateway.host.services.run import Run, RunFactory
from gateway.host.services.spec import Readiness
from gateway.host.tree import Tree

SHUT_DOWN = "stopped, because the gateway was shut down or its host replaced"
#: A host of the first release gives this reason instead, and makes no completion.
_SHUT_DOWN_UNREPORTED = "the host shut down"
_WORTH_REPORTING_FOR = 3600.0
_POLL_INTERVAL = 0.1
_KEYS_KEPT = 32
_STATUS_FIELDS = (
    *("workspace", "id", "state", "pid", "owner", "created_at", "started_at", "ready_at"),
    *("exited_at", "exit_code", "reason", "restarts", "ready_match"),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Stop:
    reason: str
    grace: float
    #: The owner gets a completion, unless somebody asked for this one service to stop.
    asked_for: bool = True


class Service:
    def __init__(
        self, directory: Path, record: Record, runs: RunFactory, on_change: Callable[[], None]
    ) -> None:
        self.directory, self.record = directory, record
        self.log = Log(directory)
        self.changed = Notifier()
        self.run: Run | None = None
        #: Changes as soon as the current run is to give way to another.
        self.epoch = 0
        #: Whether the run's output so far is that of a shell's profile, and not the program's.
        self._in_profile = False
        self._profile_filter: shell.ProfileFilter | None = None
        self._delays = policy.RelaunchDelays()
        self._relaunches_at: float | None = None
        self._runs = runs
        self._on_change = on_change
        self._stop: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None
        self._surviving_trees: list[Tree] = []

    @property
    def status(self) -> ServiceStatus:
        record = self.record
        return ServiceStatus(
            name=record.spec.name,
            **{name: getattr(record, name) for name in _STATUS_FIELDS},
            unmet=list(record.unmet),
            output_bytes=self.log.end - record.origin,
            persist=record.spec.persistent,
            detached=record.spec.detached,
        )

    @property
    def between_runs(self) -> bool:
        return self.record.ended or self.record.state == "restarting"

    @property
    def steady(self) -> bool:
        """Whether it simply runs, waits for its relaunch or has ended."""
        if self._task is None or self._task.done():
            return True
        if self._stop.done() or self.log.rotating:
            return False
        return not self.run.root.exited.done() if self.run else self._relaunches_at is not None

    def launch(self) -> None:
        """Start the service, with a new log file. It must be new or have ended."""
        self.log.rotate()
        self.record.origin = self.log.end
        self._stop = asyncio.get_running_loop().create_future()
        self._delays = policy.RelaunchDelays()
        self._spawn()
        self._start_task(self._supervise())

    def recover(self) -> None:
        """Carry on from a record that an earlier host left."""
        record = self.record
        if record.ended:
            recent = time.time() - (record.exited_at or 0) < _WORTH_REPORTING_FOR
            if recent and record.reason == _SHUT_DOWN_UNREPORTED:
                record.reason = SHUT_DOWN
                self._add_completion()
                self.save()
            return
        if completed := [c.service for c in record.completions if c.id == record.run]:
            for name in _STATUS_FIELDS:
                setattr(record, name, getattr(completed[0], name))
            return
        if record.state == "restarting" and record.spec.detached and self._runs.owns(record):
            record.restarts += 1
            self._spawn()
            self._start_task(self._supervise())
            return
        self.run = self._runs.adopt(record)
        if record.state == "stopping":
            self._stop.set_result(Stop("stopped", ORPHAN_GRACE))
        elif self.run.root.exited.done() and (record.started_at or 0) < psutil.boot_time():
            self._stop.set_result(Stop("the machine was restarted", ORPHAN_GRACE, asked_for=False))
        elif not record.spec.detached or record.state == "restarting":
            self._stop.set_result(Stop("the host crashed", ORPHAN_GRACE, asked_for=False))
        elif self.run.root.exited.done():
            self._stop.set_result(Stop("ended while no host ran", ORPHAN_GRACE, asked_for=False))
        self._start_task(self._supervise())

    def hand_over(self) -> SavedService:
        return SavedService(
            directory=self.directory,
            record=self.record,
            epoch=self.epoch,
            run=self._runs.hand_over(self.run) if self.run else None,
            in_profile=self._in_profile,
            held_output=self._profile_filter.held if self._profile_filter else b"",
            next_delay=self._delays.upcoming,
            relaunches_at=self._relaunches_at,
        )

    def take_over(self, saved: SavedService, peers: Mapping[int, Peer]) -> None:
        self.epoch, self._in_profile = saved.epoch, saved.in_profile
        self._delays = policy.RelaunchDelays(saved.next_delay)
        self._relaunches_at = saved.relaunches_at
        if saved.run:
            sink = self._new_sink(saved.held_output)
            self.run = self._runs.take_over(saved.run, self.record, sink, peers)
        if not self.record.ended:
            self._start_task(self._supervise())

    async def stop(self, request: Stop) -> list[int]:
        """End the service, or join the stop under way. Return the pids that remain."""
        if not (self.record.ended or self._stop.done()):
            self._stop.set_result(request)
            if request.asked_for:  # Stored, so that the next host tells nobody either.
                self._enter("stopping")
        if self._task and not self._task.done():
            await asyncio.shield(self._task)
        outcomes = [(tree, await tree.end(ORPHAN_GRACE)) for tree in self._surviving_trees]
        self._surviving_trees = [tree for tree, survivors in outcomes if survivors]
        return [pid for _, survivors in outcomes for pid in survivors]

    async def release(self) -> list[int]:
        """Leave a detached process, or the relaunch that is due, to the next host."""
        if self._stop.done() or self.record.ended or not self._task:
            return await self.stop(Stop(SHUT_DOWN, ORPHAN_GRACE, asked_for=False))
        if self.run and self.run.root.exited.done():  # Its exit code would be lost.
            await self.changed.wait_for(lambda: self.between_runs)
            return await self.release()
        self._task.cancel()
        await asyncio.wait([self._task])
        return []

    async def program_began(self, timeout: float | None = None) -> bool:
        """Wait until the shell is done with its profile, or has ended. Return whether the first."""
        await self.changed.wait_for(lambda: not self._in_profile or self.run is None, timeout)
        return not self._in_profile

    def remember_key(self, key: str | None) -> None:
        if key:
            self.record.keys = [*self.record.keys, key][-_KEYS_KEPT:]

    def save(self) -> None:
        try:
            self.record.save(self.directory)
        except OSError as error:
            log.warning("cannot update the record in %s: %s", self.directory, error)

    def _start_task(self, work: Coroutine[None, None, None]) -> None:
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._log_failure)

    def _log_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("lost track of service %r", self.record.spec.name, exc_info=error)

    def _enter(self, state: ServiceState) -> None:
        self.record.state = state
        self.save()
        self.changed.notify_all()
        self._on_change()

    def _spawn(self) -> None:
        record, ready = self.record, self.record.spec.ready
        self.epoch += 1
        record.run, record.marker = secrets.token_hex(12), self._runs.marker(record.spec)
        record.run_origin, record.started_at = self.log.end, time.time()
        record.ready_at = record.ready_match = None
        record.exited_at = record.exit_code = record.reason = None
        record.unmet = ready.conditions if ready else []
        self._enter("starting")  # With the marker stored, a crash from here on loses no process.
        self._in_profile = record.spec.in_terminal
        sink = self._new_sink()
        try:
            self.run = self._runs.start(record, record.environment or {}, self.log, sink)
        except SpawnFailed as error:
            record.reason = str(error)
            self._append_output(f"{error}\n".encode(errors="replace"))
        else:
            record.pid, record.born = self.run.root.pid, self.run.root.born
            self._enter("starting" if ready else "running")

    def _new_sink(self, held: bytes = b"") -> Callable[[bytes], None]:
        self._profile_filter = None
        if self._in_profile:
            self._profile_filter = shell.ProfileFilter(self._append_output, self._end_profile)
            self._profile_filter.held = held
        return self._profile_filter or self._append_output

    def _append_output(self, data: bytes) -> None:
        self.log.append(data)
        self.changed.notify_all()

    def _end_profile(self) -> None:
        self._in_profile, self.record.run_origin = False, self.log.end
        self.changed.notify_all()

    async def _supervise(self) -> None:
        record, failed = self.record, False
        while self._relaunches_at is None or await self._relaunch(self._relaunches_at):
            failed = await self._watch(self.run) if self.run else True
            record.pid, record.unmet, record.exited_at = None, [], time.time()
            if self._stop.done() or not policy.relaunches(record.spec.restart, record.exit_code):
                break
            delay = self._delays.after(record.exited_at - (record.started_at or 0))
            self._relaunches_at = time.monotonic() + delay
            record.ready_at = record.ready_match = None
            self._enter("restarting")
        self._finish(failed)

    async def _relaunch(self, due: float) -> bool:
        """Start the next run when it is due. Return False if a stop comes first."""
        await asyncio.wait([self._stop], timeout=due - time.monotonic())
        self._relaunches_at = None
        if self._stop.done():
            return False
        self.record.restarts += 1
        self._spawn()
        return True

    def _finish(self, failed: bool) -> None:
        record, request = self.record, self._stop.result() if self._stop.done() else None
        record.state = "failed" if failed and not request else "exited"
        if request:
            record.reason = request.reason
        if not (request and request.asked_for):
            self._add_completion()
        self._enter(record.state)

    def _add_completion(self) -> None:
        record = self.record
        if record.owner is not None:
            record.completions.append(Completion(record.run, record.owner, self.status))

    async def _watch(self, run: Run) -> bool:
        """Watch a run until its whole tree is gone. Return whether it failed."""
        record, root = self.record, run.root
        ready = record.spec.ready or Readiness()
        async with asyncio.TaskGroup() as group:
            polling = group.create_task(self._poll(run))
            port = group.create_task(self._await_port(ready))
            pattern = group.create_task(self._await_pattern(ready))
            await asyncio.wait([root.exited, self._stop], return_when=asyncio.FIRST_COMPLETED)
            port.cancel()
            grace = self._stop.result().grace if self._stop.done() else ORPHAN_GRACE
            if survivors := await root.tree.end(grace):
                log.error("service %r outlasted SIGKILL: %s", record.spec.name, survivors)
                self._surviving_trees.append(root.tree)
            run.poll()
            status = await root.status()
            run.close()
            if record.spec.detached:
                await self.log.catch_up()
            polling.cancel()
            self.run = None
            self.changed.notify_all()
            if self._stop.done():  # Otherwise its last output may yet show that it was ready.
                pattern.cancel()
        record.exit_code = status if status is not None and status >= 0 else None
        record.reason = policy.explain(status)
        return bool(status)

    async def _poll(self, run: Run) -> None:
        while self.record.spec.detached:
            run.poll()
            await self.log.catch_up()
            self.changed.notify_all()
            await asyncio.sleep(_POLL_INTERVAL)

    async def _await_port(self, ready: Readiness) -> None:
        if ready.port and "port" in self.record.unmet:
            await waiting.port_open(ready.host, ready.port)
            self._met("port")

    async def _await_pattern(self, ready: Readiness) -> None:
        record = self.record
        if not (ready.log and "log" in record.unmet and await self.program_began()):
            return
        try:
            async with self._runs.search_workers.start() as worker:
                search = waiting.LogSearch(ready.log, self.log, record.run_origin, worker)
                record.ready_match = await search.follow(self.changed, lambda: self.run is None)
        except HostError as error:
            record.reason = f"its log is no longer searched: {error}"
            self.changed.notify_all()
        if record.ready_match is not None:
            self._met("log")

    def _met(self, condition: str) -> None:
        record = self.record
        record.unmet.remove(condition)
        if not record.unmet:
            record.ready_at = time.time()
        running = self.run and not self.run.root.exited.done() and record.state == "starting"
        self._enter("ready" if running and not record.unmet else record.state)
