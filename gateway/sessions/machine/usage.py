"""Warnings about a subscription's limits. Agents repeat them, and the chat hears each once."""

from gateway.base.markdown import escape
from gateway.base.wording import format_duration
from gateway.contract.agent_events import UsageWarning
from gateway.sessions.machine.step import Step

_REPEAT_AFTER = 24 * 3600.0  # For a limit that gives no time for its reset.


def warned(step: Step, event: UsageWarning) -> None:
    state, key = step.state, f"{'paid' if event.paid else 'near'}:{event.limit}"
    state.warned = {key: until for key, until in state.warned.items() if until > step.now}
    if key in state.warned:
        return
    left = max((event.resets_at or 0) - step.now, 0)
    state.warned[key] = step.now + (left or _REPEAT_AFTER)
    limit = f"its subscription's {escape(event.limit)}"
    if event.paid:
        text = f"💳 The agent has reached {limit}, and is working on paid extra usage."
    elif event.used:
        text = f"⏳ The agent has used {event.used:.0%} of {limit}."
    else:
        text = f"⏳ The agent is close to {limit}."
    step.post(f"{text} The limit resets in {format_duration(left)}." if left else text)
