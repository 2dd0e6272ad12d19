"""Background tasks, each with its own bounded grace."""

from collections.abc import Mapping

from gateway.base.markdown import escape, shorten
from gateway.base.wording import format_duration
from gateway.config.model import SessionSettings
from gateway.contract.agent_events import TaskKind, TaskProgress, TasksChanged
from gateway.contract.agent_requests import StopTask
from gateway.contract.backend import Capability
from gateway.contract.extension import UserError
from gateway.sessions.machine import follow_ups
from gateway.sessions.machine.state import AWAITED, BackgroundTask
from gateway.sessions.machine.step import ReplyAdded, Step, TaskExpired
from gateway.store.replies import StoredReply

_MAX_WAIT = 24 * 3600
_UNREPORTED_KEPT = 10
_WAKEUP_SLACK = 120  # Agents round a wake-up up to a whole minute.


def grace_ends(task: BackgroundTask, settings: SessionSettings) -> float:
    match task.kind:
        case "wakeup":
            return task.counts_from + min(task.lasts + _WAKEUP_SLACK, _MAX_WAIT)
        case "monitor":
            return task.counts_from + min(task.lasts + settings.background_grace, _MAX_WAIT)
        case _:
            renewed = task.progress_at + settings.background_grace
            return min(renewed, task.counts_from + settings.background_max)


def is_overdue(step: Step, task: BackgroundTask) -> bool:
    """Time stands still for a task while a person is being asked."""
    return grace_ends(task, step.policy.timers) <= (
        task.paused_since or step.state.asking_since or step.now
    )


def changed(step: Step, event: TasksChanged) -> None:
    state, process = step.state, step.state.process
    assert process
    process.listed_kinds = sorted({*process.listed_kinds, *(task.kind for task in event.tasks)})
    tasks = {
        key: task
        for key, task in state.tasks.items()
        if task.inferred and task.kind not in process.listed_kinds
    }
    for task in event.tasks:
        tasks[task.id] = state.tasks.get(task.id) or BackgroundTask(
            kind=task.kind,
            description=shorten(task.description, 200),
            lasts=task.lasts,
            started_at=step.now,
            progress_at=step.now,
            requester=step.state.requester,
            messages=follow_ups.worked_for(state),
        )
    if tasks.keys() != state.tasks.keys():
        state.quiet_since, state.idle = None, False
    ended = [task for key, task in state.tasks.items() if key not in tasks and not task.inferred]
    # Other kinds of task that end during a turn are usually that turn's own commands.
    owed = [task for task in ended if task.kind in AWAITED or not state.turn]
    state.tasks, state.unreported = tasks, [*state.unreported, *owed][-_UNREPORTED_KEPT:]


def progressed(step: Step, event: TaskProgress) -> None:
    if task := step.state.tasks.get(event.id):
        task.progress_at, task.note = step.now, shorten(event.note, 200) or task.note
        task.expired = task.expired and is_overdue(step, task)


def infer(step: Step, call: str, kind: TaskKind, description: str) -> None:
    """Count a finished call as a task, unless the agent lists such tasks itself."""
    if not step.state.process or kind in step.state.process.listed_kinds:
        return
    step.state.tasks[call] = BackgroundTask(
        kind=kind,
        description=shorten(description, 200),
        started_at=step.now,
        progress_at=step.now,
        requester=step.state.requester,
        inferred=True,
        messages=follow_ups.worked_for(step.state),
    )


def forget_inferred(step: Step) -> None:
    step.state.tasks = {key: task for key, task in step.state.tasks.items() if not task.inferred}


def expire_overdue(step: Step, tasks: Mapping[str, BackgroundTask]) -> None:
    for key, task in tasks.items():
        if task.expired or not is_overdue(step, task):
            continue
        task.expired = True
        if not task.notified:
            task.notified = True
            step.effects.append(TaskExpired(key))
            if task.kind != "wakeup":
                step.post(
                    f"⏳ No longer waiting for {named([task])}, begun "
                    f"{format_duration(step.now - task.started_at)} ago. It has not been stopped, "
                    "and a late result will still arrive here.",
                    silent=task.kind not in AWAITED,
                )


def stop(step: Step, key: str) -> str:
    if task := step.state.children.get(key):
        step.state.children_to_stop.append(key)
        return task.description
    if not (task := step.state.tasks.get(key)):
        raise UserError("That task has already ended.")
    if task.inferred or task.kind == "wakeup" or not step.can(Capability.STOP_TASK):
        raise UserError("This task cannot be stopped from here. Ask the agent to end it.")
    step.requests.append(StopTask(key))
    return task.description


def lose_all(step: Step) -> str:
    """The process is gone. Returns what to add to the notice about that, which may be nothing."""
    state, lost = step.state, ""
    if state.tasks:
        lost += f" Background work ended with it: {named(list(state.tasks.values()))}."
    if state.unreported:
        lost += f" The result of {named(state.unreported)} may not have been reported."
    if messages := follow_ups.owed(state):
        step.effects.append(
            ReplyAdded(messages, StoredReply(f"⚠️ The agent's process has ended.{lost}"))
        )
    state.tasks, state.unreported = {}, []
    return lost


def named(tasks: list[BackgroundTask]) -> str:
    return ", ".join(f"“{escape(task.description)}”" for task in tasks)
