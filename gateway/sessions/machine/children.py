"""A parent's side: each child that owes it a report is one of its background tasks.

Unlike the agent's own tasks, these outlast its process.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from gateway.base.markdown import shorten
from gateway.contract.extension import UserError
from gateway.sessions.machine import background, follow_ups, prompts, saved_rules
from gateway.sessions.machine.reports import Progress
from gateway.sessions.machine.state import BackgroundTask
from gateway.sessions.machine.step import Step
from gateway.sessions.message import Message
from gateway.store.ceiling import Ceiling


def ceiling(step: Step) -> Ceiling:
    """The most that this session's children may do."""
    sandbox = Ceiling()
    if confine := step.policy.confine:
        grants = tuple(sorted(confine.grants))
        sandbox = Ceiling(sandbox_grants=grants, memory=confine.memory, processes=confine.processes)
    if step.permissions == "bypass":
        return sandbox
    return replace(
        sandbox,
        permissions=step.permissions,
        allowed_tools=step.policy.allowed_tools,
        saved_rules_of=step.policy.saved_rules_of if saved_rules.apply_here(step) else (),
    )


def follow(step: Step, children: Mapping[str, Progress], stopped: Collection[str]) -> None:
    """Take note of how the children fare. Those that are `stopped` have been told to stop."""
    state = step.state
    state.children = {child: _task(step, child, each) for child, each in children.items()}
    state.children_to_stop = [child for child in state.children_to_stop if child not in stopped]
    background.expire_overdue(step, state.children)


def _task(step: Step, child: str, progress: Progress) -> BackgroundTask:
    task = step.state.children.get(child) or BackgroundTask(
        kind="agent",
        description="",
        started_at=step.now,
        progress_at=step.now,
        messages=follow_ups.worked_for(step.state),
    )
    if task.paused_since and not progress.paused:
        task.paused_for += step.now - task.paused_since
        task.progress_at = step.now
    task.paused_since = (task.paused_since or step.now) if progress.paused else None
    task.description, task.note = progress.description, shorten(progress.note, 200)
    task.progress_at = max(task.progress_at, progress.heard_at)
    task.expired = task.expired and background.is_overdue(step, task)
    return task


def next_expiry(step: Step) -> float | None:
    """When `follow` is due. The session's own timers run only while it has a process."""
    counting = [t for t in step.state.children.values() if not (t.expired or t.paused_since)]
    ends = [background.grace_ends(task, step.policy.timers) for task in counting]
    return None if step.state.asking_since else min(ends, default=None)


def wake(step: Step, child: str, message: Message, author: str) -> None:
    """Submit what a child has reported. Its answer follows up the messages that began the child."""
    if step.state.was_reset:
        return
    if step.rights.bars(message.sender):
        raise UserError("The person who asked for it is no longer allowed.")
    task = step.state.children.get(child)
    prompts.submit(step, replace(message, follows=task.messages if task else ()), author)
