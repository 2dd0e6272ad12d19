"""Warnings about a subscription's limits. Agents repeat them, and the chat hears each once."""

from gateway.base.markdown import escape
from gateway.base.wording import format_duration
from gateway.contract.agent_events import UsageWarning
from gateway.sessions.machine.step import Step

_HOUR, _DAY = 3600, 86400


def warned(step: Step, event: UsageWarning) -> None:
    limit = f"its subscription's {escape(event.limit)}"
    if event.paid:
        text = f"💳 The agent has reached {limit}, and is working on paid extra usage."
    elif event.used:
        text = f"⏳ The agent has used {event.used:.0%} of {limit}."
    else:
        text = f"⏳ The agent is close to {limit}."
    if event.resets_at and event.resets_at > step.now:
        text += f" The limit resets in {format_duration(event.resets_at - step.now)}."
    step.post(text, key=_key(step, event))


def _key(step: Step, event: UsageWarning) -> str:
    """The same for all of a chat's sessions until the limit resets, so the outbox sends one.

    The time of the reset wavers by seconds. A limit that gives none is told once a day.
    """
    period = round(event.resets_at / _HOUR) if event.resets_at else int(step.now // _DAY)
    record, kind = step.record, "paid" if event.paid else "near"
    return f"{record.channel}:{record.chat}:usage:{record.agent}:{kind}:{event.limit}:{period}"
