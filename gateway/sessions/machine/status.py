"""What the agent reports of itself: its model, its context, its subscription and its skills."""

import logging
import math
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gateway.base.markdown import code, escape
from gateway.base.serial import explain
from gateway.contract.agent_events import AgentStatus, Quota, Skill
from gateway.kit.previews import one_line
from gateway.sessions.machine.state import Process, SessionState
from gateway.sessions.machine.step import Step

log = logging.getLogger(__name__)

# The status is stored with every step, so it is kept small.
_MAX_SKILLS, _MAX_DESCRIPTION, _MAX_QUOTAS, _MAX_SERVERS = 100, 80, 8, 10
_STATUS = TypeAdapter(AgentStatus)


def news_in(step: Step, event: AgentStatus) -> dict[str, Any]:
    """The fields that the event sets."""
    news = {name: value for name, value in asdict(event).items() if value is not None}
    try:  # A value of the wrong type would make the stored state unreadable.
        event = _STATUS.validate_python(news)
    except ValidationError as error:
        log.warning("session %s: ignored a status: %s", step.record.id, explain(error))
        return {}
    return {name: getattr(event, name) for name in news}


def reported(step: Step, process: Process, event: AgentStatus) -> None:
    before, news = step.state.status, news_in(step, event)
    event = AgentStatus(**news)
    if event.quotas:
        news["quotas"] = _merged(before.quotas or (), event.quotas)
    if event.skills:
        news["skills"] = tuple(
            Skill(skill.name, one_line(skill.description, _MAX_DESCRIPTION))
            for skill in event.skills[:_MAX_SKILLS]
        )
    if event.broken_servers:
        servers = list(event.broken_servers.items())[:_MAX_SERVERS]
        news["broken_servers"] = broken = {name: one_line(why) for name, why in servers}
        for name, why in broken.items():
            if name not in (before.broken_servers or ()):
                _tell_of_server(step, name, why)
    process.takes_effort = process.takes_effort or event.efforts is not None
    step.state.status = replace(before, **news)


def _merged(before: tuple[Quota, ...], news: tuple[Quota, ...]) -> tuple[Quota, ...]:
    by_name = {quota.limit: quota for quota in (*before, *news) if math.isfinite(quota.used)}
    return tuple(by_name.values())[-_MAX_QUOTAS:]


def _tell_of_server(step: Step, name: str, why: str) -> None:
    """The key is the same for all of a chat's sessions, so the outbox sends one message."""
    record = step.record
    step.post_always(
        f"⚠️ The agent works without the MCP server {code(name)}. {escape(why)}".strip(),
        silent=True,
        key=f"{record.channel}:{record.chat}:server:{record.agent}:{name}",
    )


def inherit(step: Step, earlier: SessionState, *, same_workspace: bool) -> None:
    """Until a new session's agent starts, go by what it said in an earlier session of the chat."""
    state = step.state
    if not earlier.status_for or earlier.status_for[0] != step.policy.backend:
        return
    state.status = replace(earlier.status, context_tokens=None, broken_servers=None)
    state.status_for, state.models = earlier.status_for, earlier.models
    if same_workspace:
        state.commands, state.effort_checked = earlier.commands, earlier.effort_checked
    else:  # A project may have its own default model. Most skills are the user's, so they stay.
        state.status = replace(state.status, model=None, effort=None, default_model=None)


def forget_outdated(step: Step) -> None:
    """What was reported for one backend, model or effort says nothing about another."""
    state, wanted = step.state, (step.policy.backend, step.model, step.record.effort)
    before, state.status_for = state.status_for or wanted, wanted
    if before == wanted:
        return
    state.effort_checked = False
    if before[0] != wanted[0]:
        state.status = AgentStatus()
    elif before[1] != wanted[1]:
        state.model_dropped = not step.model
        state.status = replace(state.status, model=None, effort=None, efforts=None)
    else:
        state.status = replace(state.status, effort=None)


def check_effort(step: Step, process: Process) -> None:
    """Tell the chat, once, if the agent does not work with the effort that was chosen."""
    state, chosen = step.state, step.record.effort
    if not process.takes_effort and state.status.efforts is None:
        state.status = replace(state.status, effort="", efforts=())
    actual = state.status.effort if process.takes_effort else ""
    if not chosen or actual is None or state.effort_checked:
        return
    state.effort_checked = True
    if actual != chosen:
        who = f"The model {code(state.status.model)}" if state.status.model else "This agent"
        instead = f", and works with {code(actual)}" if actual else ""
        step.post(f"⚠️ {who} does not take the effort {code(chosen)}{instead}.", silent=True)
