"""Puts the host together, and decides how long it and its children live."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from gateway.host import files, ownership, registry
from gateway.host.children import Spawner
from gateway.host.commands import Commands
from gateway.host.control import Control
from gateway.host.descendants import DescendantWatcher, load_seen, seen_from_json, seen_to_json
from gateway.host.endpoint import Endpoint
from gateway.host.errors import HostError, survivors_error
from gateway.host.handover import Descriptor, Handover
from gateway.host.identity import PROTOCOL, build_id, source_build
from gateway.host.launches import Launches
from gateway.host.limits import Limits
from gateway.host.orphans import prune_registry
from gateway.host.requests import Operation, Request
from gateway.host.results import HostInfo
from gateway.host.server import Server
from gateway.host.services.manager import ServiceManager
from gateway.host.services.operations import ServiceOperations
from gateway.host.services.run import RunFactory
from gateway.host.terminal import Terminals
from gateway.host.tree import ProcessScanner
from gateway.host.upgrade import Upgrader, accept_signals
from gateway.host.wire import Frame

log = logging.getLogger(__name__)


class Countdown:
    """Calls `expire` once a condition has held for `seconds` on end. With 0, it never does."""

    def __init__(self, seconds: float, expire: Callable[[], None]) -> None:
        self.seconds = seconds
        self._expire = expire
        self._timer: asyncio.TimerHandle | None = None

    def update(self, condition: bool) -> None:
        if condition and self.seconds and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self.seconds, self._expire)
        elif self._timer and not condition:
            self._timer.cancel()
            self._timer = None


class Host:
    def __init__(
        self,
        state_dir: Path,
        endpoint: Endpoint,
        limits: Limits,
        locks: list[int],
        *,
        sandboxed: bool = False,
    ) -> None:
        """`locks` are the descriptors that must stay open for as long as the process lives."""
        self._state_dir = state_dir
        self._endpoint = endpoint
        self._limits = limits
        self._locks = locks
        self._info = HostInfo(os.getpid(), PROTOCOL, build_id())
        self._ending = asyncio.Event()
        self._exiting_idle = False
        self._restore_requested = asyncio.Event()
        self._abandoned = asyncio.Event()
        self._idle_countdown = Countdown(limits.idle_exit, self._exit_idle)
        self._abandon_countdown = Countdown(limits.abandon_after, self._abandoned.set)

        self._scanner = ProcessScanner(load_seen(state_dir))
        self._descendants = DescendantWatcher(state_dir, self._scanner.seen)
        # A sandbox's environment names its proxy, which no client outside can know.
        spawner = Spawner(self._scanner, dict(os.environ) if sandboxed else {})
        terminals = Terminals(spawner)
        runs = RunFactory(state_dir, self._scanner, spawner, terminals)
        self._launches = Launches(state_dir, limits, spawner, terminals, self._update_countdowns)
        self._services = ServiceManager(state_dir, runs, self._update_countdowns)
        self._commands = Commands(state_dir, spawner)
        self._control = Control(state_dir, self._update_countdowns, sees_gateway=not sandboxed)
        operations = {
            "hello": Operation(self._hello, controls=False),
            "ping": Operation(self._ping, controls=False),
            "shutdown": Operation(self._shutdown),
            "upgrade": Operation(self._upgrade),
            **dict.fromkeys(files.OPERATIONS, Operation(_file_request)),
            **self._launches.operations,
            **self._commands.operations,
            **terminals.operations,
            **ServiceOperations(self._services, runs.search_workers).operations,
        }
        self._server = Server(
            endpoint, operations, self._control, limits.auth_timeout, self._update_countdowns
        )
        arguments = [str(state_dir), *(["--sandboxed"] if sandboxed else [])]
        self._upgrader = Upgrader(
            arguments, self._server, self._commands, self._is_steady, self._hand_over
        )

    async def run(self, handover: Handover | None = None) -> bool:
        """Serve until told to stop or no longer needed. Return whether every child is gone."""
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(max_workers=4))
        for signum in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(signum, self._ending.set)
        for signum in (ownership.RESTORE_SIGNAL, signal.SIGHUP):
            loop.add_signal_handler(signum, self._restore_requested.set)
        # Hundreds of children exiting at once overflow the loop's wake-up socket. That is
        # harmless, as any one SIGCHLD reaps them all, but Python's warning about it is not.
        signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)
        accept_signals()
        if handover:
            self._take_over(handover)
        else:
            await self._recover()
        self._server.listen()
        log.info("serving %s, build %s", self._state_dir, self._info.build)
        self._update_countdowns()

        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._stay_reachable()),
                group.create_task(self._stop_when_abandoned()),
                group.create_task(self._descendants.run()),
                group.create_task(prune_registry(self._state_dir, self._scanner)),
            ]
            await self._ending.wait()
            log.info("shutting down")
            remaining = await asyncio.gather(
                self._launches.close(),
                self._commands.close(),
                self._services.close(idle=self._exiting_idle),
            )
            for task in tasks:
                task.cancel()
        await self._server.close()
        if survivors := sorted(pid for pids in remaining for pid in pids):
            log.error("%s", survivors_error(survivors))
        return not survivors

    async def _recover(self) -> None:
        """Begin from what earlier hosts left on disk."""
        if (entry := registry.register(self._state_dir, "host")) is not None:
            self._locks.append(entry)
        self._locks.append(ownership.write_pid_file(self._state_dir))
        await self._launches.recover(self._scanner)
        await self._services.recover()

    def _is_steady(self) -> bool:
        return not self._ending.is_set() and self._launches.steady and self._services.steady

    def _hand_over(self) -> Handover:
        return Handover(
            limits=self._limits,
            locks=list(map(Descriptor, self._locks)),
            endpoint=self._endpoint.hand_over(),
            control=self._control.hand_over(),
            peers=self._server.hand_over(),
            launches=self._launches.hand_over(),
            services=self._services.hand_over(),
            seen=seen_to_json(self._scanner.seen),
        )

    def _take_over(self, handover: Handover) -> None:
        """It must not yield to the event loop, which would reap a child that is not yet known."""
        self._scanner.seen.update(seen_from_json(handover.seen))
        peers = self._server.take_over(handover.peers)
        self._launches.take_over(handover.launches, peers)
        self._services.take_over(handover.services, peers)
        self._control.take_over(handover.control, peers)

    def _update_countdowns(self) -> None:
        """Start or cancel the countdowns. Called whenever something they depend on changes."""
        gateway, launches = self._control.present, self._launches.live
        services = [spec.persistent for spec in self._services.live]
        # A gateway with a lease may be only out of reach, so each of its services is still wanted.
        lease = self._control.lease
        wanted = any(services) if lease is None else bool(services)
        self._idle_countdown.update(not (gateway or self._server.busy or launches or wanted))
        self._abandon_countdown.seconds = self._limits.abandon_after if lease is None else lease
        persistent = all(services) and all(launch.persistent for launch in launches)
        self._abandon_countdown.update(not (gateway or persistent))

    def _exit_idle(self) -> None:
        self._exiting_idle = True
        self._ending.set()

    async def _stay_reachable(self) -> None:
        while await self._restore_requested.wait():
            self._restore_requested.clear()
            try:
                if self._endpoint.restore():
                    log.warning("the socket had been deleted; listening again")
                    self._server.listen()
            except OSError as error:
                log.error("cannot restore the socket and token: %s", error)

    async def _stop_when_abandoned(self) -> None:
        while await self._abandoned.wait():
            self._abandoned.clear()
            log.warning("no gateway has come back; stopping the agents")
            await asyncio.gather(self._launches.stop_transient(), self._services.stop_transient())
            self._abandon_countdown.update(False)
            self._update_countdowns()

    async def _hello(self, request: Request) -> Frame:
        generation = self._control.register(request)
        self._server.end_stale_streams()
        return Frame({**asdict(self._info), "generation": generation})

    async def _ping(self, request: Request) -> Frame:
        attached = sum(not spec.detached for spec in self._services.live)
        reply = {**asdict(self._info), "attached": attached, "commands": self._commands.running}
        # Only when asked, since a slow disk must not make the host look frozen.
        if request.optional("source", bool):
            reply["source_build"] = await asyncio.to_thread(source_build)
        return Frame({**reply, "spool_errors": self._launches.spool_errors})

    async def _upgrade(self, request: Request) -> Frame:
        """The new code gets this request again, finds nothing to do, and answers it."""
        request.resumable = True
        await self._upgrader.upgrade()
        return Frame(asdict(self._info))

    async def _shutdown(self, request: Request) -> Frame:
        self._ending.set()
        return Frame({})


async def _file_request(request: Request) -> Frame:
    op = request.text("op")
    try:
        return Frame(*await asyncio.to_thread(files.perform, op, request.fields, request.body))
    except (KeyError, TypeError) as error:
        raise HostError(f"a field of `{op}` is missing or wrong: {error}", "bad_request") from None
