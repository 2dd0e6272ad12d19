"""A session's agent process: starting it, carrying lines both ways, and seeing it end."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from gateway.base.markdown import escape
from gateway.base.tasks import describe, keep_running, log_retry, wait_for
from gateway.contract.agent_events import McpRequest
from gateway.contract.agent_requests import McpReply
from gateway.contract.backend import LaunchError
from gateway.contract.messages import Sender
from gateway.hosts.client import Client, Exit, HostError, HostUnavailable, Output, UnknownLaunch
from gateway.hosts.requests import REQUEST_TIMEOUT
from gateway.sessions.flapping import Flapping
from gateway.sessions.launch import Launcher
from gateway.sessions.lines import LineSplitter, in_batches
from gateway.sessions.machine_wait import MachineWait
from gateway.sessions.pool import ProcessPool
from gateway.sessions.process_state import RolledBack
from gateway.store.database import StoreUnavailable

if TYPE_CHECKING:
    from gateway.sessions.session import Session

log = logging.getLogger(__name__)

#: Answers a JSON-RPC message to the gateway's tools, given the agent's id for the call.
ToolHandler = Callable[["Session", dict[str, Any], str | None], Awaitable[dict[str, Any]]]

_LONG_POLL = 600.0
_FULL_READ = 2**20
_SURVIVOR_RETRY = 5.0
# Limits on what a stopped agent has left. A read that times out first is tried again.
_LAST_OUTPUT_STALL = REQUEST_TIMEOUT + 5
_LAST_OUTPUT_TIMEOUT = 3600.0
_LAST_DECODING_TIME = 10.0  # Not counting the waits for it: it may be a flood.
_READ_ATTEMPTS = 3
_LOST = Exit(code=None, signal=None, stderr="", cause="lost")


class _Flood(Exception):
    """A stopped agent has left more output than is worth decoding."""


class AgentProcess:
    """Starts and follows a session's agent, one process at a time, for the session's whole life."""

    def __init__(
        self,
        session: Session,
        launcher: Launcher,
        pool: ProcessPool,
        machine_wait: MachineWait,
        tools: ToolHandler,
    ) -> None:
        self._session, self._machine_wait, self._tools = session, machine_wait, tools
        self._state, self._launcher, self._pool = session.process, launcher, pool
        self._input: deque[tuple[int, bytes]] = deque()  # Bounded by the session's own queue.
        self._has_input = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        #: The launch and the stored offset of the latest attempts at output that was unreadable.
        self._failed_reads: deque[tuple[str, int]] = deque(maxlen=_READ_ATTEMPTS)
        self._flapping = Flapping()

    def send(self, lines: Iterable[tuple[int, bytes]]) -> None:
        """Queue stored, numbered lines for `_write`. The host drops a number that it has seen."""
        self._input += lines
        if self._input:
            self._has_input.set()

    def ensure_running(self) -> None:
        """Start the agent if a message needs it, and follow it for as long as it lives."""
        session, state = self._session, self._state
        if state.launch_id:
            self._pool.hold(session)
        if (state.launch_id or session.has_messages) and (not self._task or self._task.done()):
            self._task = self._pool.run(self._keep_running(), f"session {session.id}")
        self._pool.recheck(session.record.machine)

    def start_early(self, by: Sender) -> bool:
        """Start the agent with no message, if that is at nobody's cost. Whether that has begun."""
        session, running = self._session, self._task and not self._task.done()
        if running or not (self._state.wants_early_start(by.id) and self._pool.reserve(session)):
            return False
        self._task = self._pool.run(self._start_early(by), f"session {session.id}")
        return True

    async def end_early_start(self) -> None:
        """End an agent that has had no message, or that is about to be started without one."""
        self._pool.cancel(self._session)
        await self._state.end_if_early()

    async def kill(self, launch: str) -> None:
        """End the agent's tree without a step. The session learns of it from the exit."""
        await self._host(launch).stop(launch)

    def _host(self, launch: str) -> Client:
        return self._launcher.host_of(self._session.record, launch)

    async def _start_early(self, by: Sender) -> None:
        session = self._session
        record, view = session.record, replace(session.view, requester=by)
        try:
            async with self._launcher.spawn(record, view, session.tools.grants, early=True) as new:
                if not self._pool.confirm(session):
                    raise LaunchError("it is no longer wanted, or its slot has been taken")
                await self._state.started(new, early_for=by.id)
            log.info(
                "session %s: started %s early, as pid %d", session.id, new.backend.name, new.pid
            )
        except Exception as error:  # A message has its own attempt, whose failure is shown.
            log.info("session %s: no early start: %s", session.id, describe(error))
        await self._keep_running()

    async def _keep_running(self) -> None:
        await keep_running(self._run, partial(log_retry, f"session {self._session.id}"))

    async def _run(self) -> None:
        session, state = self._session, self._state
        while True:
            await session.until(lambda: True)  # Let a step that is under way finish.
            if not state.launch_id:
                self._input.clear()
                self._pool.release(session)
                if not session.has_messages:
                    return
            if await self._machine_wait.in_reach(session):
                await self._start_or_follow()
            elif session.view.state == "unreachable":
                self._flapping.reset()

    async def _start_or_follow(self) -> None:
        """Whatever fails along with the link is no failure: it is tried again when that is back."""
        session, state = self._session, self._state
        machine = self._launcher.machine(session.record)
        losses, began = machine.losses, time.time()
        try:
            if state.launch_id:
                await self._follow(state.launch_id)
            elif await self._pool.acquire(session):
                losses = machine.losses
                await self._start()
        except Exception as error:
            if machine.lost_since(losses):
                log.info("session %s: %s", session.id, describe(error))
                position = state.launch_id, state.output_offset
                if since := self._flapping.lost(position, began, time.time()):
                    await state.link_flaps(since)
                return
            if not isinstance(error, LaunchError):
                raise
            await state.not_started(str(error))
        self._flapping.reset()

    async def _start(self) -> None:
        session = self._session
        async with self._launcher.spawn(session.record, session.view, session.tools.grants) as new:
            await self._state.started(new)
        log.info("session %s: started %s as pid %d", session.id, new.backend.name, new.pid)

    async def _follow(self, launch: str) -> None:
        """See a process through to its end."""
        session, state = self._session, self._state
        hopeless = self._failed_reads.count((launch, state.stored_offset)) == _READ_ATTEMPTS
        if hopeless or not (exit := await self._carry_lines(launch)):
            log.error("session %s: the rest of its agent's output is given up", session.id)
            await state.output_lost()
            exit = await self._host(launch).stop(launch) or _LOST
        await self._wait_for_survivors(launch, exit.survivors)
        await state.exited(exit)
        log.info("session %s: its agent ended (%s)", session.id, exit.cause)
        try:
            await self._host(launch).forget(launch)
        except HostError as error:  # The gateway's next start clears the launch away.
            log.warning("launch %s stays with the host: %s", launch, error)

    async def _carry_lines(self, launch: str) -> Exit | None:
        """Carry lines both ways and run the session's timers. None if the output has no end."""
        state, rollbacks = self._state, self._state.rollbacks
        lines = LineSplitter(state.output_offset)
        try:
            async with asyncio.TaskGroup() as group:
                reading = group.create_task(self._read(launch, lines, rollbacks))
                stopping = group.create_task(self._stop_when_asked(launch, rollbacks))
                helpers = [
                    group.create_task(self._write(launch)),
                    group.create_task(self._run_timers(launch, lines)),
                    group.create_task(self._serve_tools()),
                ]
                await asyncio.wait([reading, stopping], return_when=asyncio.FIRST_COMPLETED)
                await _wait_for_last_output(reading, lines)
                for task in (tasks := [reading, stopping, *helpers]):
                    task.cancel()
                # If one failed while the group exits, this task would count as cancelled for good.
                await asyncio.wait(tasks)
        finally:
            state.output_interrupted()
        return None if reading.cancelled() else reading.result()

    async def _write(self, launch: str) -> None:
        while self._input or await wait_for(self._has_input, None):
            if not self._input:
                continue
            await self._session.checkpoints.before_input()
            if self._state.stopping:  # The chat may have been told that these will not run.
                return
            seq, line = self._input[0]
            await self._send_attachments(line)
            try:
                await self._host(launch).write(launch, seq, line)
            except UnknownLaunch:
                return
            except HostError as error:
                if error.code != "input_full":
                    raise
                await asyncio.sleep(0.5)
            else:
                self._input.popleft()
                self._state.input_written(seq)

    async def _send_attachments(self, line: bytes) -> None:
        session = self._session
        for name, why in await self._launcher.send_attachments(session.record, line):
            text = f"⚠️ {escape(name)} could not be saved on the agent's machine: {escape(why)}."
            await session.post(text)

    async def _read(self, launch: str, lines: LineSplitter, rollbacks: int) -> Exit | None:
        state, time_left = self._state, _LAST_DECODING_TIME

        async def take(output: Output) -> Exit | None:
            nonlocal time_left
            spent = 0.0
            for batch in in_batches(output.data):
                if time_left < 0:
                    raise _Flood
                arrived = time.monotonic()
                if spent:  # An agent that floods gets half of the event loop's time at most.
                    await asyncio.sleep(spent)
                began = time.monotonic()
                await state.read_output(
                    lines.feed(batch), lines.offset, rollbacks, output.written_at
                )
                spent = time.monotonic() - began
                if state.stopping:
                    time_left -= time.monotonic() - arrived
            return output.exit

        try:
            while not state.caught_up:
                output = await self._host(launch).read(
                    launch, lines.received, trim=state.stored_offset
                )
                if exit := await take(output):
                    return exit
                if len(output.data) < _FULL_READ:
                    await state.output_caught_up()
            while True:
                trim = state.stored_offset
                outputs = self._host(launch).follow(
                    launch, lines.received, trim=trim, wait=_LONG_POLL, batch=state.batched_lines
                )
                async with aclosing(outputs):
                    async for output in outputs:
                        if exit := await take(output):
                            return exit
        except UnknownLaunch:
            return _LOST
        except _Flood:
            return None
        except Exception as error:
            if _is_unreadable(error):
                self._failed_reads.append((launch, state.stored_offset))
            raise

    async def _stop_when_asked(self, launch: str, rollbacks: int) -> None:
        """Stop the process once the session asks. Also notice a rollback during silence."""
        session, state = self._session, self._state
        await session.until(lambda: state.stopping or state.rollbacks != rollbacks)
        state.check_rollbacks(rollbacks)
        with suppress(UnknownLaunch):  # `_read` learns the same.
            await self._host(launch).stop(launch)

    async def _run_timers(self, launch: str, lines: LineSplitter) -> None:
        while True:
            await self._state.wait_for_deadline()
            await self._wait_for_output(launch, lines)
            await self._state.tick()

    async def _wait_for_output(self, launch: str, lines: LineSplitter) -> None:
        """Output that is still with the host may be the very sign of life that a timer wants."""
        try:
            waiting = await self._host(launch).read(launch, lines.received)
        except HostUnavailable:  # Whether there is such output is unknown, so no timer may act.
            raise
        except HostError:  # `_read` got further meanwhile, or is about to meet the same error.
            return
        # After an exit no timer is due: `_read` is about to end them all.
        await self._session.until(lambda: lines.received >= waiting.end and not waiting.exit)

    async def _serve_tools(self) -> None:
        session, state, serving = self._session, self._state, set[str]()

        async def serve(request: McpRequest) -> None:
            reply = await self._tools(session, request.message, request.call_id)
            await state.reply_to_tool(McpReply(request.id, reply))
            serving.discard(request.id)

        async with asyncio.TaskGroup() as group:
            while await session.until(lambda: state.tool_requests.keys() - serving):
                for key in [key for key in state.tool_requests if key not in serving]:
                    serving.add(key)
                    group.create_task(serve(state.tool_requests[key]))

    async def _wait_for_survivors(self, launch: str, survivors: tuple[int, ...]) -> None:
        """Wait for leftover processes to end: two agents must never work on one conversation."""
        session, state = self._session, self._state
        if survivors:
            await session.post(
                f"⚠️ Some of the agent's processes cannot be ended (pids {survivors}). This "
                "session waits until they are gone, or until the operator runs "
                f"`gateway sessions release {session.id}`.",
                key=f"survivors:{launch}",
            )
        while survivors:
            if await session.until(lambda: state.survivors_ignored, _SURVIVOR_RETRY):
                return
            exit = await self._host(launch).stop(launch)
            survivors = exit.survivors if exit else ()


async def _wait_for_last_output(reading: asyncio.Task[Exit | None], lines: LineSplitter) -> None:
    """A backlog takes long on a slow link, so the wait goes on while something arrives."""
    deadline, received = time.monotonic() + _LAST_OUTPUT_TIMEOUT, None
    while not reading.done() and received != lines.received and time.monotonic() < deadline:
        received = lines.received
        await asyncio.wait([reading], timeout=_LAST_OUTPUT_STALL)


def _is_unreadable(error: Exception) -> bool:
    """Whether the fault is in the output, and not in a host or a store that may come back."""
    if isinstance(error, HostError):
        return error.code in ("bad_offset", "spool_damaged")
    return not isinstance(error, StoreUnavailable | RolledBack | ConnectionError)
