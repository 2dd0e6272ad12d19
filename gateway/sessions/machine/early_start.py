"""An agent that is started while a person types, before there is a message for it.

Until a message takes it up, such a process changes nothing in its session and says nothing. What it
reports is withheld, since an agent may not save a conversation that has had no turn. At any trouble
it is ended, so that the next message meets that trouble in the usual way.
"""

from dataclasses import replace

from gateway.contract import agent_events as events
from gateway.sessions.machine import access, lifecycle, settings, status
from gateway.sessions.machine.state import EarlyStart, Process
from gateway.sessions.machine.step import Step

#: So long the process waits for a message.
UNUSED_TIMEOUT = 120.0
_MAX_NOTICES = 20


def is_wanted(step: Step, user: str) -> bool:
    """Whether this person's next message would start the agent, and nothing is lost by haste."""
    record, state = step.record, step.state
    # Until the first message, a fork's original or a terminal may still add to the conversation.
    borrowed = not state.used_at if record.resume_id else record.forked_from
    return (
        step.current
        and not (state.process or state.messages or borrowed)
        and access.is_open_to(step, user)
        and record.ceiling.admits(step.policy.confine)
    )


def withholds(step: Step, process: Process, early: EarlyStart, event: events.AgentEvent) -> bool:
    """Take an event of the process. False for one that can be handled as usual."""
    match event:
        case events.Ready() | events.Heartbeat() | events.Activity() | events.McpRequest():
            return False
        case events.TasksChanged() if not event.tasks:
            return False
        case events.Bound():
            early.bound = event
        case events.Notice() if len(early.notices) < _MAX_NOTICES:
            early.notices.append(event)
        case events.AgentStatus():
            early.status = replace(early.status, **status.news_in(step, event))
        case events.ModeChanged() if event.permissions == process.permissions:
            pass
        case events.Titled() | events.TodosChanged():
            pass
        case _:
            lifecycle.end(step, "closed")
    return True


def end(step: Step) -> None:
    """What a start reads may have changed: the config, the instructions or the workspace."""
    if step.state.process and step.state.process.early:
        lifecycle.end(step, "settings")


def end_if_useless(step: Step) -> None:
    if not (step.current or step.state.messages):
        lifecycle.end(step, "closed")
    elif settings.outdated(step):
        lifecycle.end(step, "settings")


def deadline(step: Step, process: Process) -> float:
    """When `follow` is due. A message makes that at once."""
    if step.state.messages:
        return process.started_at
    return process.started_at + min(UNUSED_TIMEOUT, step.policy.timers.idle_timeout)


def follow(step: Step) -> None:
    """Have a message take the process up, or end it if none has come in time.

    This is no part of `advance`, which is too late for the store to check a new binding.
    """
    process = step.state.process
    if not (process and (early := process.early)) or process.stop_reason or not step.caught_up:
        return
    access.enforce(step)  # A message that is refused takes nothing up.
    requester = step.state.requester
    if not step.state.messages:
        if deadline(step, process) <= step.now:
            lifecycle.end(step, "idle")
    elif not requester or requester.id != early.user:  # `before_spawn` may depend on the person.
        lifecycle.end(step, "settings")
    elif not settings.outdated(step):
        _take_up(step, process, early)


def _take_up(step: Step, process: Process, early: EarlyStart) -> None:
    """From here on, all is as if the message had started the process."""
    process.early = None
    lifecycle.started(step, process)
    for notice in early.notices:
        step.post(notice.text, silent=notice.silent)
    if early.bound:
        lifecycle.bound(step, process, early.bound)
    status.reported(step, process, early.status)
