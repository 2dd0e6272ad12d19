"""The line between a session and its process, for as long as that process lives."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from gateway.contract.agent_events import McpRequest
from gateway.contract.agent_requests import McpReply
from gateway.hosts.client import Exit, HostClient, HostError, UnknownLaunch
from gateway.sessions.lines import LineCutter
from gateway.sessions.machine import clock, lifecycle
from gateway.sessions.machine.state import Process
from gateway.sessions.machine.step import Step
from gateway.sessions.machine.transition import Transition, reply_to_call
from gateway.sessions.session import Runner
from gateway.store.outbox import Letter

log = logging.getLogger(__name__)

ToolServer = Callable[[Runner, dict[str, Any], str | None], Awaitable[dict[str, Any]]]

_LONG_POLL = 600.0
_FULL_READ = 2**20
_OVERSLEPT = 5.0
_SURVIVOR_RETRY = 5.0


class _PutBack(Exception):
    """Ends this tether. The supervisor makes a new one."""


class Tether:
    def __init__(self, runner: Runner, host: HostClient, tools: ToolServer) -> None:
        self._runner, self._host, self._tools = runner, host, tools
        self._launch = self._process.launch
        self._cutter = LineCutter(self._process.offset)
        self._serving: set[str] = set()
        self._rollbacks = runner.rollbacks

    @property
    def _process(self) -> Process:
        assert self._runner.state.process
        return self._runner.state.process

    async def hold(self) -> None:
        """Carry lines both ways and keep the session's time, until the process has ended."""
        try:
            async with asyncio.TaskGroup() as group:
                helpers = [
                    group.create_task(work())
                    for work in (self._write, self._keep_time, self._serve_calls, self._watch)
                ]
                exit = await self._read()
                for helper in helpers:
                    helper.cancel()
        finally:
            self._runner.live = False
        await self._outlast(exit.survivors)
        await self._runner.step(lifecycle.exited, exit)
        log.info("session %s: its agent ended (%s)", self._runner.id, exit.cause)
        try:
            await self._host.forget(self._launch)
        except HostError as error:  # The next start clears it away.
            log.warning("launch %s stays with the host: %s", self._launch, error)

    async def _read(self) -> Exit:
        runner = self._runner
        while True:
            try:
                output = await self._host.read(
                    self._launch,
                    self._cutter.received,
                    trim=runner.stored_offset,
                    wait=_LONG_POLL if runner.live else 0,
                )
            except UnknownLaunch:
                return Exit(code=None, signal=None, stderr="", cause="lost", survivors=())
            if output.data:
                await runner.transact(partial(self._take, output.data), replayable=True)
            if output.exit:
                return output.exit
            if not runner.live and len(output.data) < _FULL_READ:
                runner.live = True
                await runner.step(clock.woke)

    def _take(self, data: bytes, transition: Transition) -> None:
        self._check_place()
        lines = self._cutter.feed(data)
        transition.read(lines, self._cutter.offset)

    def _check_place(self) -> None:
        if self._runner.rollbacks != self._rollbacks:
            raise _PutBack("a step failed, so the output is read again from the stored place")

    async def _write(self) -> None:
        owed = self._runner.owed
        while await self._runner.until(lambda: owed):
            try:
                await self._host.write(self._launch, *owed[0])
                owed.popleft()
            except UnknownLaunch:
                return
            except HostError as error:
                if error.code != "input_full":
                    raise
                await asyncio.sleep(0.5)

    async def _watch(self) -> None:
        """End the process when the session says so, and notice a rollback without any output."""
        runner = self._runner
        await runner.until(lambda: self._process.ending or runner.rollbacks != self._rollbacks)
        self._check_place()
        await self._host.stop(self._launch)

    async def _keep_time(self) -> None:
        runner = self._runner

        def deadline() -> float:
            return (runner.live and clock.next_deadline(runner.peek())) or float("inf")

        while True:
            due = deadline()
            wait = None if due == float("inf") else max(due - time.time(), 0)
            if await runner.until(lambda: deadline() < due, wait):  # noqa: B023
                continue
            if wait and time.time() - due > _OVERSLEPT:
                await runner.step(clock.woke)
            if deadline() <= time.time():
                await self._catch_up()
                await runner.step(clock.tick)

    async def _catch_up(self) -> None:
        """Output that is waiting may be the very sign of life that a deadline is about."""
        try:
            waiting = await self._host.read(self._launch, self._cutter.received)
        except HostError:  # The reader got further meanwhile, or is about to learn of the trouble.
            return
        await self._runner.until(lambda: self._cutter.received >= waiting.end)

    async def _serve_calls(self) -> None:
        runner = self._runner
        async with asyncio.TaskGroup() as group:
            while await runner.until(lambda: runner.state.calls.keys() - self._serving):
                for key, request in runner.state.calls.items():
                    if key not in self._serving:
                        self._serving.add(key)
                        group.create_task(self._serve(request))

    async def _serve(self, request: McpRequest) -> None:
        reply = await self._tools(self._runner, request.message, request.call_id)
        await self._runner.step(reply_to_call, McpReply(request.id, reply))
        self._serving.discard(request.id)

    async def _outlast(self, survivors: tuple[int, ...]) -> None:
        """Two trees must never work on one conversation."""

        def report(step: Step) -> None:
            step.effects.append(
                Letter(
                    f"⚠️ Some of the agent's processes cannot be ended (pids {survivors}). This "
                    "session waits until they are gone, or until the operator runs "
                    f"`gateway sessions release {step.session.id}`.",
                    key=f"survivors:{self._launch}",
                )
            )

        if survivors:
            await self._runner.step(report)
        while survivors:
            if await self._runner.until(lambda: self._process.abandoned, _SURVIVOR_RETRY):
                return
            exit = await self._host.stop(self._launch)
            survivors = exit.survivors if exit else ()
