"""A session's model and permissions, and bringing a running agent into line with them."""

from gateway.contract.agent_events import ModeChanged
from gateway.contract.agent_requests import SetModel, SetPermissions
from gateway.contract.backend import Capability
from gateway.sessions.machine import access
from gateway.sessions.machine.state import Process
from gateway.sessions.machine.step import Step


def mode_changed(step: Step, process: Process, event: ModeChanged) -> None:
    process.permissions = event.permissions
    access.mode_changed(step, event.permissions)


def follow_defaults(step: Step) -> None:
    """An edit of the config outranks what a chat chose before it."""
    state, defaults = step.state, (step.policy.model, step.policy.permissions)
    if state.defaults and state.defaults[0] != defaults[0]:
        step.update(model=None)
    if state.defaults and state.defaults[1] != defaults[1]:
        step.update(permissions=None)
    state.defaults = defaults


def apply_live_settings(step: Step, process: Process) -> None:
    if process.model != step.model and step.can(Capability.SET_MODEL):
        process.model = step.model
        step.requests.append(SetModel(step.model))
    if process.permissions != step.permissions and _can_switch_mode(step, process):
        process.permissions = step.permissions
        step.requests.append(SetPermissions(step.permissions))


def _can_switch_mode(step: Step, process: Process) -> bool:
    if step.permissions == "auto" and process.fingerprint != step.policy.fingerprint:
        return False  # The process may be of an earlier backend, which does not know the mode.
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
