"""Every deadline of a session, and what happens when it passes."""

from gateway.base.markdown import escape, shorten
from gateway.base.wording import format_duration
from gateway.sessions.machine import (
    asks,
    background,
    clocks,
    early_start,
    lifecycle,
    prompts,
    tool_uses,
)
from gateway.sessions.machine.state import ToolUse
from gateway.sessions.machine.step import Step

#: An agent is idle for an instant between a task's end and its follow-up turn.
IDLE_DELAY = 0.25
_START_TIMEOUT = 120.0
_STOP_TIMEOUT = 10.0


def _silence_ends(step: Step) -> float | None:
    state, process = step.state, step.state.process
    assert process
    if not process.ready:
        if state.asking_since:  # An agent may need a person to sign it in.
            return None
        return state.last_output_at + min(
            _START_TIMEOUT, max(step.policy.timers.silence_timeout, 30)
        )
    if state.interruption:
        return state.interruption.since + _STOP_TIMEOUT
    expected = state.turn or state.in_flight or (process.busy and not state.tasks)
    served = (state.tool_requests or step.serving_http_call) and not clocks.has_sub_agents(state)
    if not expected or served or state.asking_since:
        return None
    calls = (_excuses_until(step, use) for use in tool_uses.running(state))
    return max([state.last_output_at, *calls]) + step.policy.timers.silence_timeout


def _excuses_until(step: Step, use: ToolUse) -> float:
    """Until when an open call explains the turn's silence."""
    heard_at = step.state.last_output_at
    if use.max_wait is not None:
        return heard_at + use.max_wait
    return (use.opened_at or heard_at) + step.policy.timers.background_max


def _silence_notice(step: Step) -> str:
    timers = step.policy.timers
    why = f"The agent was silent for {format_duration(timers.silence_timeout)}"
    if calls := [use for use in tool_uses.running(step.state) if use.max_wait is None]:
        call = escape(shorten(calls[0].summary or calls[0].name or "", 200))
        why += f", and “{call}” had not finished after {format_duration(timers.background_max)}"
    return f"⚠️ {why}, so its turn was ended."


def evictable_at(step: Step) -> float | None:
    """From when an idle agent may be stopped to save room. A silent task may still be at work.

    Children do not keep their parent's slot, since they may be waiting for that very one.
    """
    state = step.state
    if state.process and state.process.early and not state.messages:
        return state.process.started_at
    if not state.idle or state.messages or state.quiet_since is None:
        return None
    spared = (task.counts_from + step.policy.timers.background_max for task in state.tasks.values())
    return max([state.quiet_since, *spared])


def _idleness_ends(step: Step) -> float | None:
    since, evictable = step.state.quiet_since, evictable_at(step)
    if since is None or evictable is None or step.state.awaited_children:
        return None
    return max(since + step.policy.timers.idle_timeout, evictable)


def next_deadline(step: Step) -> float | None:
    state = step.state
    if not state.process or state.process.stop_reason:
        return None
    if state.process.early:
        return early_start.deadline(step, state.process)
    idle_at = None if state.idle or state.quiet_since is None else state.quiet_since + IDLE_DELAY
    graces = [] if state.asking_since else state.tasks_in_grace
    deadlines = [
        idle_at,
        _silence_ends(step),
        _idleness_ends(step),
        *(use.closes_at for use in state.tools.values()),
        *asks.deadlines(step),
        *(background.grace_ends(task, step.policy.timers) for task in graces),
    ]
    return min((deadline for deadline in deadlines if deadline is not None), default=None)


def restart_clocks(step: Step) -> None:
    """The gateway was away, which is not the agent's silence. Graces stay as they are."""
    step.state.last_output_at = step.now
    if step.state.interruption:
        step.state.interruption.since = step.now
    if step.state.quiet_since and not step.state.idle:
        step.state.quiet_since = step.now


def tick(step: Step) -> None:
    """Act on the deadlines that have passed. All waiting output must have been read first."""
    state, process = step.state, step.state.process
    if not process or process.stop_reason:
        return
    if process.early:
        early_start.follow(step)
        return

    def passed(deadline: float | None) -> bool:
        return deadline is not None and deadline <= step.now

    tool_uses.close_overdue(step, step.now)
    asks.handle_overdue(step)
    background.expire_overdue(step, state.tasks)
    if state.quiet_since is not None and passed(state.quiet_since + IDLE_DELAY):
        state.idle, state.unreported = True, []
    if passed(_idleness_ends(step)):
        lifecycle.end(step, "idle")
    elif passed(_silence_ends(step)):
        if not process.ready:
            lifecycle.end(step, "unready")
        elif state.interruption:
            lifecycle.end(step, "unheeded")
        elif state.turn or state.in_flight:
            prompts.stop(step, _silence_notice(step), gave_up=True)
        else:
            process.busy = False


def is_evictable(step: Step) -> bool:
    """Whether ending the process now would cost nothing."""
    evictable = evictable_at(step)
    return evictable is not None and evictable <= step.now


def evict(step: Step) -> None:
    if is_evictable(step):
        lifecycle.end(step, "room")


def tool_call_ended(step: Step) -> None:
    """The agent was waiting for one of the gateway's tools, so its silence counts from now."""
    if not clocks.has_sub_agents(step.state):
        step.state.last_output_at = step.now
