"""What the agent reports of itself: its model, its context and its subscription."""

from dataclasses import fields, replace

from gateway.contract.agent_events import AgentStatus
from gateway.sessions.machine.step import Step


def reported(step: Step, event: AgentStatus) -> None:
    given = {field.name: getattr(event, field.name) for field in fields(event)}
    news = {name: value for name, value in given.items() if value is not None}
    step.state.status = replace(step.state.status, **news)
