"""What is done to a session as a whole: closing, archiving, moving and deleting it."""

from dataclasses import replace

from gateway.contract.extension import UserError
from gateway.contract.views import Address
from gateway.sessions.machine import (
    access,
    background,
    lifecycle,
    prompts,
    reports,
)
from gateway.sessions.machine.step import JournalEntry, Step


def close(step: Step, purpose: str) -> None:
    """End the process of a session that has nothing outstanding."""
    state = step.state
    if state.turn or state.messages or state.asks or state.tasks_in_grace or state.children:
        raise UserError(f"That session is still at work. Let it finish or stop it, then {purpose}.")
    lifecycle.end(step, "closed")


def lend(step: Step) -> None:
    """Free the conversation for a terminal."""
    if not step.record.resume_id:
        raise UserError("That session has no conversation yet.")
    close(step, "open it elsewhere")
    step.state.used_at = step.now


def archive(step: Step, cause: str) -> None:
    if not step.record.archived_at:
        close(step, "archive it")
        step.update(archived_at=step.now, pinned_at=None)
        step.effects.append(JournalEntry("archive", cause))


def reset(step: Step) -> None:
    """The chat begins afresh. `Children` stops this session's children, as it sees `was_reset`."""
    if children := list(step.state.children.values()):
        step.post(f"⏹ Stopped {background.named(children)}. Changes to files stay.", silent=True)
    if not reports.stop(step, "The user left it for a new session."):
        prompts.reset(step)


def discard(step: Step) -> None:
    """End all work of a session that is about to be deleted."""
    reports.discard(step)
    prompts.stop_all(step)
    step.update(archived_at=step.now)
    lifecycle.end(step, "closed")


def move(step: Step, to: Address, user: str | None) -> None:
    """A chat has switched to this session, at the word of `user` if a person asked for it."""
    state = step.state
    if user is not None:
        moved = replace(step.record, channel=to.channel, chat=to.chat)
        access.enter(step, user, step.rights_for(moved))
    if to.channel != step.record.channel:  # People's ids mean nothing on another channel.
        state.requester = None
        for task in state.tasks.values():
            task.requester = None
        for message in [*state.deferred, *state.parked]:
            message.sender = None
    step.update(channel=to.channel, chat=to.chat, archived_at=None)
    state.unread, state.read_at, state.was_reset = None, max(state.read_at, step.now), False
