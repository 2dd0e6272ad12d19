"""What is done to a session as a whole: closing, archiving, moving and deleting it."""

from collections.abc import Callable

from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.views import Address
from gateway.sessions.machine import (
    lifecycle,
    prompts,
)
from gateway.sessions.machine.step import JournalEntry, Step


def close(step: Step, purpose: str) -> None:
    """End the process of a session that has nothing outstanding."""
    state = step.state
    if state.turn or state.messages or state.asks or state.tasks_in_grace:
        raise UserError(f"That session is still at work. Let it finish or stop it, then {purpose}.")
    lifecycle.end(step, "closed")


def archive(step: Step, cause: str) -> None:
    if not step.record.archived_at:
        close(step, "archive it")
        step.update(archived_at=step.now, pinned_at=None)
        step.effects.append(JournalEntry("archive", cause))


def discard(step: Step) -> None:
    """End all work of a session that is about to be deleted."""
    prompts.stop_all(step)
    step.update(archived_at=step.now)
    lifecycle.end(step, "closed")


def move(step: Step, to: Address) -> None:
    """A chat has switched to this session."""
    step.update(channel=to.channel, chat=to.chat, archived_at=None)
    step.state.unread, step.state.read_at = None, max(step.state.read_at, step.now)


def revoke(step: Step, barred: Callable[[Sender], bool]) -> None:
    """Drop and end the work of people who are no longer allowed."""
    state = step.state
    prompts.withdraw(step, lambda message: bool(message.sender and barred(message.sender)))
    if any(task.requester and barred(task.requester) for task in state.tasks.values()):
        lifecycle.end(step, "revoked")
    elif (state.turn or state.in_flight) and state.requester and barred(state.requester):
        prompts.stop(step)
