"""A session's model, effort and permissions, and bringing a running agent into line."""

from dataclasses import replace

from gateway.contract.agent_events import ModeChanged
from gateway.contract.agent_requests import SetEffort, SetModel, SetPermissions
from gateway.contract.backend import Capability
from gateway.contract.settings import is_looser
from gateway.sessions.machine import access
from gateway.sessions.machine.state import Process
from gateway.sessions.machine.step import Step
from gateway.store.choices import Choices


def mode_changed(step: Step, process: Process, event: ModeChanged) -> None:
    process.permissions = event.permissions
    access.mode_changed(step, event.permissions)


def choose(step: Step, /, **changes: str | None) -> None:
    """Change the model or the effort, which the chat's other sessions take when it is on them."""
    step.update(**changes)
    step.state.effort_checked = False
    if step.current:
        _store_for_chat(step)


def follow_chat(step: Step, chosen: Choices | None) -> None:
    """Take the chat's model and effort. A chat that has chosen none takes the session's."""
    follow_defaults(step)
    record, policy = step.record, step.policy
    if chosen and chosen.backend == policy.backend:
        outranked = chosen.configured_model != policy.model
        step.update(model=None if outranked else chosen.model, effort=chosen.effort)
    elif record.model or record.effort:
        _store_for_chat(step)


def _store_for_chat(step: Step) -> None:
    record, policy = step.record, step.policy
    step.effects.append(
        Choices(
            model=record.model,
            effort=record.effort,
            backend=policy.backend,
            configured_model=policy.model,
        )
    )


def follow_defaults(step: Step) -> None:
    """An edit of the config outranks what a chat chose before it."""
    state, defaults = step.state, (step.policy.model, step.policy.permissions)
    if state.status_for and state.status_for[0] != step.policy.backend:
        step.update(model=None, effort=None)
    if state.defaults and state.defaults[0] != defaults[0] and step.record.model:
        choose(step, model=None)
    if state.defaults and state.defaults[1] != defaults[1]:
        step.update(permissions=None)
    state.defaults = defaults


def apply_live_settings(step: Step, process: Process) -> None:
    state, effort = step.state, step.record.effort
    keeps_old_model = process.resumed and state.model_dropped
    if (process.model != step.model or keeps_old_model) and step.can(Capability.SET_MODEL):
        process.model = step.model
        step.requests.append(SetModel(step.model or state.status.default_model))
    state.model_dropped = False
    if process.takes_effort and not effort == process.effort == state.last_effort:
        process.effort = state.last_effort = effort
        state.status = replace(state.status, effort=None)
        step.requests.append(SetEffort(effort))
    if process.permissions != step.permissions and _can_switch_mode(step, process):
        process.permissions = step.permissions
        step.requests.append(SetPermissions(step.permissions))


def _can_switch_mode(step: Step, process: Process) -> bool:
    if step.permissions == "auto" and process.fingerprint != step.policy.fingerprint:
        return False  # The process may be of an earlier backend, which does not know the mode.
    loosens = is_looser(step.permissions, process.permissions)
    if loosens and process.reaches_beyond(step.policy.confine):
        return False  # The mode is meant for a sandbox that the process is not in.
    modes = (process.permissions, step.permissions)
    return step.can(Capability.SET_PERMISSIONS) and "bypass" not in modes


def outdated(step: Step) -> bool:
    """Whether only a new process can have the settings now wanted."""
    process = step.state.process
    return process is not None and (
        process.fingerprint != step.policy.fingerprint
        or process.grants_withdrawn
        or (process.model != step.model and not step.can(Capability.SET_MODEL))
        or (process.permissions != step.permissions and not _can_switch_mode(step, process))
    )
