"""What a session knows of its agent's process, and the inputs that come from that process."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Literal

from gateway.base.tasks import ExpectedError
from gateway.contract.agent_events import McpRequest
from gateway.contract.agent_requests import McpReply
from gateway.host.results import Exit
from gateway.sessions.launch import Spawned
from gateway.sessions.machine import early_start, lifecycle, login, outage, terminal_wait, timers
from gateway.sessions.machine.state import EarlyStart, Process
from gateway.sessions.machine.step import Step
from gateway.sessions.machine.transition import Transition, reply_to_tool
from gateway.sessions.stepper import Stepper


class RolledBack(ExpectedError):
    """A step failed, so the agent's output has to be read again from the stored offset."""


class ProcessState:
    """`Session.process`: the part of a session that `AgentProcess` and `ProcessPool` work with."""

    def __init__(self, steps: Stepper) -> None:
        self._steps, self._durable = steps, steps.durable

    # Its life

    @property
    def _process(self) -> Process | None:
        return self._steps.state.process

    @property
    def launch_id(self) -> str | None:
        """The host's name for the process, if there is one."""
        return self._process.launch_id if self._process else None

    @property
    def stopping(self) -> bool:
        return bool(self._process and self._process.stop_reason)

    @property
    def is_early(self) -> bool:
        """Whether the process was started early, and no message has taken it up."""
        return bool(self._process and self._process.early)

    def wants_early_start(self, user: str) -> bool:
        return early_start.is_wanted(self._steps.peek(), user)

    @property
    def survivors_ignored(self) -> bool:
        return bool(self._process and self._process.survivors_ignored)

    async def waits_for_terminal(self, pid: int, place: str) -> None:
        await self._steps.run(terminal_wait.begin, pid, place)

    async def wait_for_terminal_ended(self) -> None:
        if self._steps.state.terminal_card:
            await self._steps.run(terminal_wait.end)

    async def started(self, spawned: Spawned, early_for: str | None = None) -> None:
        self._durable.refresh_policy()  # A reload may have come before its `refresh`.
        launch = spawned.launch
        process = Process(
            launch_id=spawned.launch_id,
            pid=spawned.pid,
            backend=spawned.backend.name,
            home=spawned.backend.home(launch),
            fingerprint=spawned.fingerprint,
            model=launch.agent.model,
            permissions=launch.agent.permissions,
            started_at=time.time(),
            resumed=launch.resume_id is not None,
            tools_token=launch.tools_token,
            holds_tools=spawned.backend.holds_tools(launch),
            terminal=spawned.terminal,
            sandbox_grants=sorted(launch.agent.confine.grants) if launch.agent.confine else None,
            early=None if early_for is None else EarlyStart(user=early_for),
        )
        await self._durable.apply(self._steps.begin, lambda t: t.begin(process, spawned.codec))
        self._steps.caught_up = True

    async def not_started(self, why: str) -> None:
        await self._steps.run(lifecycle.not_started, why)

    async def end(self, reason: Literal["host", "shutdown"], timeout: float) -> None:
        await self._steps.run(lifecycle.end, reason)
        await self._durable.until(lambda: not self.launch_id or self._steps.state.outage, timeout)

    async def end_if_early(self) -> None:
        if self.is_early:
            await self._steps.run(early_start.end)

    async def login_changed(self) -> None:
        """Have the process replaced once that costs no work."""
        await self._steps.run(login.changed)

    async def ignore_survivors(self) -> None:
        """Stop waiting for processes that cannot be ended."""
        await self._steps.run(lifecycle.ignore_survivors)

    async def exited(self, exit: Exit) -> None:
        await self._steps.run(lifecycle.exited, exit)

    # Its machine

    async def placed(self, machine: str | None) -> None:
        if machine:
            await self._steps.run(Step.update, machine=machine)

    async def machine_out_of_reach(self, since: float) -> None:
        if not self._steps.state.outage:
            await self._steps.run(outage.begin, since)

    async def machine_in_reach(self) -> None:
        if self._steps.state.outage:
            self._durable.refresh_policy()
            await self._steps.run(outage.end)

    async def link_flaps(self, since: float) -> None:
        await self._steps.run(outage.flaps, since)

    async def machine_forgotten(self) -> None:
        await self._steps.run(outage.forgotten)

    @property
    def machine_deadline(self) -> float:
        """When `give_up_overdue` is due."""
        return outage.next_deadline(self._steps.peek())

    async def give_up_overdue(self) -> None:
        if self.machine_deadline <= time.time():
            await self._steps.run(outage.give_up_overdue)

    # Its input and output

    @property
    def output_offset(self) -> int:
        return self._process.offset if self._process else 0

    @property
    def stored_offset(self) -> int:
        """The host need not keep output before this."""
        return self._durable.stored_offset

    @property
    def batched_lines(self) -> tuple[str, ...]:
        return self._durable.policy.batched_lines

    @property
    def caught_up(self) -> bool:
        """Whether the output has been read up to the present. Until then, no timer runs."""
        return self._steps.caught_up

    @property
    def rollbacks(self) -> int:
        """How often a failed step has put the session back to what is stored."""
        return self._durable.rollbacks

    @property
    def tool_requests(self) -> Mapping[str, McpRequest]:
        return self._steps.state.tool_requests

    def check_rollbacks(self, expected: int) -> None:
        if self.rollbacks != expected:
            raise RolledBack("a step failed, so the output is read again from the stored offset")

    def input_written(self, seq: int) -> None:
        self._durable.mark_written(seq)

    async def read_output(
        self, lines: Sequence[bytes], offset: int, rollbacks: int, written_at: float | None
    ) -> None:
        """Take the agent's output up to `offset`, unless there has been a rollback meanwhile."""

        def read(transition: Transition) -> None:
            self.check_rollbacks(rollbacks)
            transition.step.output_at = None if self.caught_up else written_at
            transition.read(lines, offset)

        await self._durable.apply(self._steps.begin, read, replayable=True)

    async def output_caught_up(self) -> None:
        """Reading has reached the present, after a restart."""
        self._steps.caught_up = True
        await self._steps.run(timers.restart_clocks)

    def output_interrupted(self) -> None:
        self._steps.caught_up = False

    async def output_lost(self) -> None:
        """The rest of the agent's output will never be read."""
        await self._steps.run(lifecycle.end, "unreadable")

    async def reply_to_tool(self, reply: McpReply) -> None:
        await self._steps.run(reply_to_tool, reply)

    # Its deadlines

    @property
    def next_deadline(self) -> float:
        """When `tick` is due. After a sleep that is at once, so that a restart cannot forget it."""
        if not self.caught_up:
            return math.inf
        return 0 if self._steps.has_slept else timers.next_deadline(self._steps.peek()) or math.inf

    async def wait_for_deadline(self) -> None:
        while (due := self.next_deadline) > time.time():
            async with self._steps.sleep.at_most(due - time.time()):
                await self._durable.until(lambda: self.next_deadline < due)

    @property
    def evictable(self) -> bool:
        """Whether ending the process now would cost nothing."""
        return not self._steps.has_slept and timers.is_evictable(self._steps.peek())

    async def tick(self) -> None:
        await self._steps.run(timers.tick)

    async def evict(self) -> None:
        """End the process to make room for another, if that costs nothing."""
        await self._steps.run(timers.evict)
