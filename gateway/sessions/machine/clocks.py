"""Which time counts towards a deadline: what restarts a turn's clock, and what stops them all."""

from gateway.contract import agent_events as events
from gateway.sessions.machine.state import AWAITED, SessionState
from gateway.sessions.machine.step import Step


def heard(step: Step, event: events.AgentEvent) -> None:
    """While a turn is due, only its own events end the silence."""
    state = step.state
    if not (state.turn or state.in_flight) or _belongs_to_turn(event):
        state.last_output_at = step.now


def _belongs_to_turn(event: events.AgentEvent) -> bool:
    match event:
        case events.TasksChanged() | events.TaskProgress() | events.Asked(background=True):
            return False
        case events.McpRequest() | events.AskWithdrawn() | events.UsageWarning():
            return False  # These may be a sub-agent's.
        case events.Ready() | events.Titled() | events.AgentStatus() | events.TextDelta(text=""):
            return False
        case _:
            return True


def has_sub_agents(state: SessionState) -> bool:
    """If so, a call to one of the gateway's tools says nothing about the turn."""
    return any(task.kind in AWAITED for task in state.tasks.values())


def follow_asks(step: Step) -> None:
    """The clocks stand still from the first open ask until the last is closed."""
    state = step.state
    if state.asks and state.asking_since is None:
        state.asking_since = min(ask.asked_at for ask in state.asks.values())
    elif not state.asks and state.asking_since is not None:
        waited, state.asking_since = step.now - state.asking_since, None
        discount(step, waited)


def discount(step: Step, seconds: float) -> None:
    """Take the last `seconds` off every clock. One that began meanwhile begins now."""
    state = step.state

    def later(moment: float) -> float:
        return min(moment + seconds, step.now)

    state.last_output_at = later(state.last_output_at)
    children = [child for child in state.children.values() if not child.paused_since]
    for task in [*state.tasks.values(), *children]:
        task.paused_for = later(task.counts_from) - task.started_at
        task.progress_at = later(task.progress_at)
    for use in state.tools.values():
        use.opened_at = use.opened_at and later(use.opened_at)


def slept(step: Step, seconds: float) -> None:
    """The machine has just been asleep for so long, and the agent with it."""
    state = step.state
    state.woke_at = step.now
    discount(step, seconds)
    if state.asking_since is not None:  # The ask's end must not discount the same time again.
        state.asking_since = min(state.asking_since + seconds, step.now)
    if state.interruption:
        state.interruption.since = min(state.interruption.since + seconds, step.now)
    if state.quiet_since and not state.idle:
        state.quiet_since = step.now
