"""Keeping a relay on each machine where an agent needs one, and answering its calls."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from gateway.base.backoff import backoff
from gateway.base.tasks import KeyedWorkers, Tasks, describe
from gateway.config.machines import tools_port_file
from gateway.contract.backend import LaunchError
from gateway.host.notifier import Notifier
from gateway.hosts.client import HostError
from gateway.kit.retrying import retry_until_stored
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.sessions.manager import SessionManager
from gateway.sessions.pool import ProcessPool
from gateway.sessions.session import Session
from gateway.store.database import Database
from gateway.tools.answering import answer
from gateway.tools.calls import MAX_LINE, MAX_OPEN, Answer, Call
from gateway.tools.relay_launch import RelayFailed, RelayLaunch
from gateway.tools.server import ToolServer

log = logging.getLogger(__name__)

_START_TIMEOUT = 60.0


class _State:
    """What the gateway knows of one machine's relay."""

    def __init__(self) -> None:
        self.starting = 0  #: How many agents that need it are being started.
        self.ready = False
        self.failures, self.problem = 0, ""
        self.changed = Notifier()
        #: By key. A tool runs on while the link is down.
        self.running: dict[str, asyncio.Task[Answer]] = {}


class ToolRelays:
    def __init__(
        self,
        db: Database,
        machines: Machines,
        sessions: SessionManager,
        pool: ProcessPool,
        tools: ToolServer,
    ) -> None:
        self._db, self._machines, self._sessions = db, machines, sessions
        self._pool, self._tools = pool, tools
        self._states: dict[str, _State] = {}
        self._workers, self._calls = KeyedWorkers("tool relay on", self._keep), Tasks()

    def tend(self, name: str) -> None:
        """Take up a machine's relay. Its sessions must have been loaded."""
        self._workers.wake(name)

    @asynccontextmanager
    async def serving(self, name: str) -> AsyncIterator[None]:
        """For starting an agent: within the block, a relay listens at the machine's `tools_url`."""
        state = self._states.setdefault(name, _State())
        failures = state.failures
        state.starting += 1
        try:
            if not state.ready:
                self._workers.wake(name)
                await state.changed.wait_for(
                    lambda: state.ready or state.failures > failures + 1, _START_TIMEOUT
                )
            if not state.ready:
                why = state.problem or "it does not answer"
                raise LaunchError(f"the relay for the gateway's tools failed on {name}: {why}")
            yield
        finally:
            state.starting -= 1

    async def close(self) -> None:
        """The relays work on."""
        await self._workers.close()
        await self._calls.close()

    async def _keep(self, name: str) -> None:
        machine, state = self._machines.of(name), self._states.setdefault(name, _State())
        pauses = backoff(0.1, 5)
        while machine.status in ("connected", "connecting"):
            try:
                if not (relay := await RelayLaunch.find(machine, self._db)):
                    await self._withdraw_approvals(name, set())
                    if not (state.starting or self._callers(name)):
                        return
                    relay = await RelayLaunch.start(machine, self._db)
                try:
                    await self._serve(machine, state, relay)
                except* RelayFailed:
                    await relay.end()
                    raise
                await relay.end()
            except* (HostError, RelayFailed, OSError) as errors:
                if (problem := describe(errors)) != state.problem:
                    log.warning("the tool relay on %s: %s", name, problem)
                state.failures, state.problem = state.failures + 1, problem
                state.changed.notify_all()
            await self._workers.pause(name, next(pauses))

    async def _serve(self, machine: Machine, state: _State, relay: RelayLaunch) -> None:
        """Until the relay is spare."""
        name, waiting = machine.info.name, set[str]()
        deliveries: dict[str, asyncio.Task[None]] = {}

        async def deliver(call: Call) -> None:
            await relay.write(await self._answer_once(name, state, call))
            waiting.discard(call.key)
            deliveries.pop(call.key, None)

        async with asyncio.TaskGroup() as group, aclosing(relay.read()) as batches:
            try:
                async for batch in batches:
                    for line in batch:
                        if line.kind == "report":
                            waiting = set(line.open)
                            for given_up in deliveries.keys() - waiting:
                                deliveries.pop(given_up).cancel()
                            await self._note_port(machine, line.port)
                        elif len(deliveries) > 2 * MAX_OPEN:  # Some answers are on their way.
                            raise RelayFailed("it has passed on too many calls")
                        elif line.key not in deliveries:
                            waiting.add(line.key)
                            deliveries[line.key] = group.create_task(deliver(line))
                    await self._withdraw_approvals(name, waiting)
                    if not (waiting or state.starting) and self._is_spare(name, relay):
                        return
                    state.ready, state.problem = True, ""
                    state.changed.notify_all()
            finally:
                state.ready = False

    async def _answer_once(self, name: str, state: _State, call: Call) -> Answer:
        if not (task := state.running.get(call.key)):
            if len(state.running) >= MAX_OPEN:
                return Answer(key=call.key, status=503, text="Too many calls are under way.")
            task = self._calls.spawn(self._answer(name, call), f"a tool call from {name}")
            state.running[call.key] = task
            task.add_done_callback(lambda _: state.running.pop(call.key))
        return await asyncio.shield(task)

    async def _answer(self, name: str, call: Call) -> Answer:
        try:
            given = await retry_until_stored(
                lambda: answer(self._sessions, self._tools, name, call)
            )
        except Exception:
            log.exception("a tool call from %s failed", name)
            return Answer(key=call.key, status=500, text="The call failed in the gateway.")
        if len(given.encode()) > MAX_LINE:
            return Answer(key=call.key, status=500, text="The tool's result is too large.")
        return given

    def _callers(self, name: str) -> list[Session]:
        return [session for session in self._pool.sessions(name) if session.tools.token]

    def _is_spare(self, name: str, relay: RelayLaunch) -> bool:
        """One that is outdated makes way when no agent would notice."""
        callers = self._callers(name)
        return all(s.view.state == "idle" for s in callers) if relay.is_outdated else not callers

    async def _withdraw_approvals(self, name: str, waiting: set[str]) -> None:
        for session in self._callers(name):
            await session.tools.withdraw_all_but(waiting)

    async def _note_port(self, machine: Machine, port: int) -> None:
        """If the usual port was taken, agents that have it are restarted as their work allows."""
        if (info := machine.info).tools_port != port:
            log.warning("port %d is taken on %s: our tools move", info.tools_port, info.name)
            files = machine.hosts.workspace(None, info.state_dir)
            await files.write(tools_port_file(info.state_dir), str(port).encode())
            await self._machines.learn(replace(info, tools_port=port))
            await self._sessions.refresh_on(info.name)
