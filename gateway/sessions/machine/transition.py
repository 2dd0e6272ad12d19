"""One step of a session together with its codec: lines and inputs in, effects and lines out."""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from gateway.base.markdown import shorten
from gateway.contract import agent_events as events
from gateway.contract.agent_requests import Answer, McpReply
from gateway.contract.backend import Codec, Write
from gateway.sessions.machine import (
    access,
    added_context,
    asks,
    background,
    clocks,
    early_start,
    lifecycle,
    login,
    lost_context,
    outage,
    prompts,
    reports,
    settings,
    stale,
    status,
    timers,
    tool_uses,
    turns,
    usage,
)
from gateway.sessions.machine.state import Process, SessionState
from gateway.sessions.machine.step import Step

log = logging.getLogger(__name__)

# Read again after a restart, these events would move a deadline or run a tool a second time.
_NOT_REPLAYABLE = (
    events.Asked,
    events.TasksChanged,
    events.TaskProgress,
    events.McpRequest,
    events.ContextLost,
)


class Transition:
    """Runs a `Step` against the codec: decodes output, encodes requests, and advances."""

    def __init__(self, step: Step, codec: Codec | None) -> None:
        self.step, self.codec = step, codec
        self.writes: list[tuple[int, bytes]] = []
        #: False as long as reading the same output again would repeat all that happened.
        self.must_store = False
        #: Decoded output that waits behind `awaited`, so that its order is kept.
        self._waiting: deque[events.AgentEvent | Write] = deque()

    def begin(self, process: Process, codec: Codec) -> None:
        self.codec = codec
        lifecycle.started(self.step, process)
        self._take(codec.start())

    def read(self, lines: Iterable[bytes], offset: int) -> None:
        """Take in the agent's output up to `offset`."""
        assert self.step.state.process
        for line in lines:
            try:
                decoded = list(self.codec.decode(line)) if self.codec else []
            except Exception:  # Raising would have the same line read again, for ever.
                log.exception("session %s: skipped a line of output", self.step.record.id)
                continue
            self._waiting += decoded
            self._take_waiting()
        self.step.state.process.offset = offset

    @property
    def awaited(self) -> events.Asked | None:
        """A request whose files have to be looked at, before the output after it is taken in."""
        first = self._waiting[0] if self._waiting else None
        return first if isinstance(first, events.Asked) and (first.changes or first.reads) else None

    def looked_at(self, outcome: events.Asked | Answer) -> None:
        """Go on with the `awaited` request as it now is, or answer it."""
        if isinstance(outcome, Answer):
            self._waiting.popleft()
            self.step.requests.append(outcome)
        else:
            self._waiting[0] = replace(outcome, changes=(), reads=())
        self._take_waiting()

    def finish(self) -> None:
        """Do whatever has become due, and make the state ready to be stored."""
        step = self.step
        while self.awaited:
            self.looked_at(self.awaited)
        self._encode_requests()
        advance(step)
        step.requests.extend(step.last_requests)
        while step.requests:
            self._encode_requests()
            advance(step)
        self.must_store = self.must_store or bool(self.writes or step.effects)

    def _encode_requests(self) -> None:
        while self.step.requests:
            request = self.step.requests.popleft()
            if self.codec and self.step.state.process:
                self._take(list(self.codec.encode(request)))

    def _take_waiting(self) -> None:
        while self._waiting and not self.awaited:
            self._take([self._waiting.popleft()])

    def _take(self, outputs: Iterable[events.AgentEvent | Write]) -> None:
        process = self.step.state.process
        assert process
        for output in outputs:
            if isinstance(output, Write):
                process.seq += 1
                self.writes.append((process.seq, output.line + b"\n"))
            else:
                self.must_store |= isinstance(output, _NOT_REPLAYABLE)
                handle_event(self.step, process, output)


def handle_event(step: Step, process: Process, event: events.AgentEvent) -> None:
    state = step.state
    clocks.heard(step, event)
    if process.early and early_start.withholds(step, process, process.early, event):
        return
    match event:
        case events.TextDelta():
            turns.streamed(step, event)
        case events.Thinking():
            turns.thinking(step)
        case events.TodosChanged():
            turns.todos_changed(step, event)
        case events.Heartbeat():
            pass
        case events.Ready():
            lifecycle.ready(step, process, event)
        case events.Bound():
            lifecycle.bound(step, process, event)
        case events.ContextLost():
            lifecycle.context_lost(step, process, event)
        case events.ModeChanged() if process.permissions == "bypass" and not process.ready:
            # The process was set up for bypass. It keeps that name, and so is replaced unused.
            if step.permissions == "bypass":
                step.update(permissions=event.permissions)
        case events.ModeChanged():
            settings.mode_changed(step, process, event)
        case events.Activity():
            process.busy = event.busy
        case events.TurnStarted():
            state.quiet_since, state.idle = None, False
            turns.started(step, event)
        case events.Said():
            turns.said(step, event)
        case events.TurnExtended():
            turns.extended(step)
        case events.Retrying():
            turns.retrying(step, event)
        case events.TurnEnded():
            login.turn_ended(step, event)
            lost_context.turn_ended(step, event)
            added_context.turn_ended(step, event)
            turns.ended(step, event)
        case events.PromptsDropped():
            prompts.dropped(step, event)
        case events.ToolStarted():
            turns.record_remark(step)
            tool_uses.started(step, event)
        case events.ToolUpdated():
            tool_uses.updated(step, event)
        case events.ToolEnded():
            tool_uses.ended(step, event)
        case events.Asked():
            asks.opened(step, access.within_rights(step, event))
        case events.AskWithdrawn():
            asks.withdrawn(step, event)
        case events.TasksChanged():
            background.changed(step, event)
        case events.TaskProgress():
            background.progressed(step, event)
        case events.McpRequest():
            state.tool_requests[event.id] = event
        case events.Notice():
            step.post(event.text, silent=event.silent)
        case events.SignedOut():
            login.refused(step, process)
        case events.UsageWarning():
            usage.warned(step, event)
        case events.AgentStatus():
            status.reported(step, process, event)
        case events.Titled():
            if not step.record.title_by_user:
                step.update(title=shorten(event.title, 60))
        case _:
            assert_never(event)


def reply_to_tool(step: Step, reply: McpReply) -> None:
    if step.state.tool_requests.pop(reply.id, None):
        timers.tool_call_ended(step)
        step.requests.append(reply)


def advance(step: Step) -> None:
    """Derive what follows from the state as it now is. Doing it twice changes nothing."""
    state, process = step.state, step.state.process
    settings.follow_defaults(step)
    status.forget_outdated(step)
    access.enforce(step)
    if step.caught_up:  # The rest of the output may withdraw a request, or change the mode.
        asks.follow_rules(step)
    clocks.follow_asks(step)
    if not state.outage:  # The chat has been told for how long messages wait then.
        stale.park_overdue(step)
    outage.follow(step)
    if process and process.early:
        early_start.end_if_useless(step)
    elif process and process.ready and not process.stop_reason and step.caught_up:
        settings.apply_live_settings(step, process)
        status.check_effort(step, process)
        prompts.interrupt(step)
        replaceable = settings.outdated(step) and not (state.turn or state.in_flight)
        awaits_children = state.awaited_children and not prompts.is_too_loose(step)
        if not replaceable or state.tasks_in_grace or state.asks or awaits_children:
            prompts.release(step)
        elif state.idle and _quiet(state):
            lifecycle.end(step, "settings")
    if not _quiet(state):
        state.quiet_since, state.idle = None, False
    elif state.quiet_since is None:
        state.quiet_since = step.now
    if state.idle or not process:
        state.next_checkpoint = None
    state.busy_since = (state.busy_since or step.now) if state.turn or state.messages else None
    reports.close_if_done(step)


def _quiet(state: SessionState) -> bool:
    process = state.process
    if not process or not process.ready:
        return False
    busy = process.busy and not state.tasks  # With tasks listed, their graces decide.
    return not (
        busy
        or state.turn
        or state.in_flight
        or state.asks
        or state.tool_requests
        or state.tasks_in_grace
    )
