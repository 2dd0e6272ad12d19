"""The agent's process: its start, its binding to a conversation, and every way in which it ends."""

import signal
from dataclasses import replace

from gateway.base.markdown import code, code_block
from gateway.base.wording import prose
from gateway.contract.agent_events import Bound, ContextLost, Ready
from gateway.contract.backend import Capability
from gateway.host.results import Exit
from gateway.sessions.machine import (
    added_context,
    asks,
    background,
    lost_context,
    prompts,
    tool_uses,
    turns,
)
from gateway.sessions.machine.state import Process, StopReason
from gateway.sessions.machine.step import JournalEntry, Step
from gateway.sessions.message import Message

_MAX_CRASHES = 3
_RESUME_NOTE = (
    "[gateway] Your process crashed during the last turn, which began with any message above, and "
    "has been restarted. A tool call that was unfinished may or may not have taken effect: check "
    "before you repeat it. Do not redo what is done. Then carry on."
)
_STOP_REASONS: dict[StopReason, str] = {
    "idle": "it had been idle for too long",
    "room": "another chat needed its place",
    "settings": "its settings changed",
    "host": "the host process was replaced",
    "closed": "its session was closed",
    "revoked": "it was working for someone who is no longer allowed",
    "shutdown": "the gateway was shut down",
    "unready": "it did not start in time",
    "unheeded": "it did not react to the interruption",
    "context": "its conversation was gone",
    "unreadable": "its output could not be read",
    "killed": "it was told to stop while nothing could be saved",
    "unreachable": "its machine was out of reach for too long",
}
#: What the host's word for an exit means, when the session has stored no reason of its own.
_CAUSES: dict[str, StopReason] = {"shutdown": "shutdown", "stopped": "killed"}
#: After these, a message that the agent was sent and has not begun is not sent again.
_FINAL = ("shutdown", "unreadable", "killed")


def started(step: Step, process: Process) -> None:
    step.state.process, step.state.last_output_at = process, step.now
    if process.early:
        return
    lost_context.take_over(step)
    if (step.record.resume_id or step.record.forked_from) and not process.resumed:
        moved = step.record.backend == process.backend and step.record.home != process.home
        why = "the agent has another home now, with conversations of its own"
        _unbind(step, why if moved else "this agent cannot resume the earlier conversation")


def not_started(step: Step, why: str) -> None:
    _fail_to_start(step, prose(why))


def _fail_to_start(step: Step, why: str) -> None:
    kept = prompts.defer(step)
    step.fail(step.state.held, f"The agent could not start: {why}{kept}")


def ready(step: Step, process: Process, event: Ready) -> None:
    process.ready = True
    step.state.commands, step.state.models = event.commands, event.models


def bound(step: Step, process: Process, event: Bound) -> None:
    before = step.record.resume_id
    if before and before != event.resume_id:
        step.effects.append(
            JournalEntry("rebind", f"the agent left {before} for {event.resume_id}")
        )
        if not event.asked_for:
            when = " with your next message" if step.state.turn or step.state.in_flight else ""
            lost_context.report(step, "the agent began a new conversation", when)
    if event.asked_for and (before or not step.record.forked_from):
        lost_context.cleared(step, event.resume_id)
    step.update(backend=process.backend, home=process.home, resume_id=event.resume_id)


def binding_taken(step: Step, holder: str) -> None:
    _unbind(step, f"the agent moved to a conversation that session {holder} holds")
    end(step, "closed")


def context_lost(step: Step, process: Process, event: ContextLost) -> None:
    if process.resumed:
        _unbind(step, event.reason)
        process.stop_reason = "context"


def _unbind(step: Step, reason: str) -> None:
    step.effects.append(JournalEntry("unbind", reason))
    step.update(backend=None, home=None, resume_id=None, forked_from=None)
    lost_context.report(step, reason)


def end(step: Step, why: StopReason) -> None:
    """Have the process ended. `exited` follows once its whole tree is gone."""
    if process := step.state.process:
        process.stop_reason = process.stop_reason or why


def ignore_survivors(step: Step) -> None:
    """Stop waiting for processes that cannot be ended."""
    if process := step.state.process:
        process.survivors_ignored = True


def clear_process(step: Step) -> None:
    """Drop the process, and all that only a process can have."""
    state = step.state
    state.process, state.tool_requests, state.interruption = None, {}, None
    asks.withdraw_where(step, lambda _: True, "The agent has ended.")
    turns.abandon(step)
    tool_uses.close_overdue(step, float("inf"))
    for message in state.in_flight:  # All output has been read, so "sent" means not begun.
        message.stage, message.prompt_id = "held", None


def exited(step: Step, exit: Exit) -> None:
    state, process = step.state, step.state.process
    assert process
    if process.early:  # Any message that waits gets a start of its own.
        clear_process(step)
        return
    lost, in_turn, interruption = background.lose_all(step), bool(state.turn), state.interruption
    started = [message for message in state.messages if message.stage == "started"]
    sent = [message for message in state.messages if message.stage == "sent"]
    clear_process(step)

    reason = process.stop_reason or _CAUSES.get(exit.cause)
    if exit.cause == "lost" and not reason:
        _host_lost(step, in_turn, started, sent, lost)
    elif reason == "context":
        return
    elif reason == "unready" or (reason in (None, "unreadable") and not process.ready):
        why = _STOP_REASONS[reason] if reason else f"it {_died(exit)}"
        way_out = " If that happens again, begin afresh with /new." if process.resumed else ""
        _fail_to_start(step, f"{why}.{step.advice(way_out)}{_stderr(exit)}")
    elif interruption:
        why = _STOP_REASONS[reason] if reason else f"it {_died(exit)}"
        notice = interruption.notice or "The turn was interrupted."
        step.post(f"{notice} The agent's process ended too: {why}.{lost}", urgent=True)
        step.settle(started + sent, "interrupted", interruption.notice)
    elif reason and (in_turn or (sent and reason in _FINAL)):
        notice = f"The turn was interrupted: {_STOP_REASONS[reason]}.{lost}"
        step.fail(started + sent, notice + step.advice(" Send a message to carry on."))
    elif in_turn or sent:
        _crashed(step, process, exit, in_turn, started, sent, lost)
    elif lost:
        what = f"was stopped, because {_STOP_REASONS[reason]}" if reason else _died(exit)
        step.fail([], f"The agent {what}.{lost}")


def _host_lost(
    step: Step, in_turn: bool, started: list[Message], sent: list[Message], lost: str
) -> None:
    if not (in_turn or sent or lost):
        return
    notice = "The host process ended, or the machine restarted, and the agent's work was cut off."
    notice += lost + step.advice(" The conversation is kept: send a message to carry on.")
    if started:
        notice += f"\n\nInterrupted:\n{prompts.quoted(started)}"
    if sent:
        notice += "\n\nIt is uncertain whether the agent got these. They were not sent again:\n"
        notice += prompts.quoted(sent)
    for result in (message for message in started + sent if message.deferrable):
        # A person can write again, but nobody repeats what background work has reported.
        text = f"You were cut off, and may have missed this. If so, look it up: {result.excerpt}"
        added_context.add(step, text, result.key)
    step.fail(started + sent, notice)


def _crashed(
    step: Step,
    process: Process,
    exit: Exit,
    in_turn: bool,
    started: list[Message],
    sent: list[Message],
    lost: str,
) -> None:
    state = step.state
    keys = [message.key for message in started + sent]
    state.crashes = state.crashes + 1 if set(keys) & set(state.crashed_on) else 1
    state.crashed_on = keys
    if state.crashes >= _MAX_CRASHES:
        _give_up(step, exit, started + sent, lost)
    elif not in_turn:
        if lost:
            step.fail([], f"The agent {_died(exit)}.{lost}")
    elif step.record.resume_id and step.can(Capability.RESUME):
        step.post(f"⚠️ The agent {_died(exit)} mid-turn.{lost} Resuming it.{_stderr(exit)}")
        # The note takes the place of the interrupted messages, so its answer is theirs.
        note = _resume_note(process, started)
        state.messages = [note, *(m for m in state.messages if m.key not in note.other_keys)]
        state.crashed_on.append(note.key)
    else:
        step.fail(started, f"The agent {_died(exit)} mid-turn.{lost}{_stderr(exit)}")


def _give_up(step: Step, exit: Exit, messages: list[Message], lost: str) -> None:
    """Fail the messages that the agent keeps crashing on. Any others get their own attempts."""
    others = len(step.state.messages) > len(messages)
    then = "goes on to the next message" if others else "stays stopped until your next message"
    notice = f"The agent crashed {_MAX_CRASHES} times in a row, and {then}. It {_died(exit)}.{lost}"
    if last_line := exit.stderr.strip().rpartition("\n")[2]:
        notice += f" Its last words: {code(last_line)}"
    if not others:
        notice += step.advice(" If the next message crashes it too, begin afresh with /new.")
    if asked := [replace(m, text=text) for m in messages if (text := _without_note(m))]:
        notice += f"\n\nNot answered:\n{prompts.quoted(asked)}"
    step.fail(messages, notice)


def _without_note(message: Message) -> str:
    return message.text.removesuffix(_RESUME_NOTE).strip()


def _resume_note(process: Process, started: list[Message]) -> Message:
    """The note repeats the messages, which an agent that crashed at once may not have saved."""
    asked = "\n\n".join(map(_without_note, started)).strip()
    return replace(
        started[0] if started else Message(key="", text=""),
        key=f"resume:{process.launch_id}",
        other_keys=tuple(key for message in started for key in (message.key, *message.other_keys)),
        text=f"{asked}\n\n{_RESUME_NOTE}".strip(),
        command=False,
    )


def _died(exit: Exit) -> str:
    if exit.signal:
        return f"was killed by signal {exit.signal} ({signal.strsignal(exit.signal)})"
    return "ended" if exit.code is None else f"exited with code {exit.code}"


def _stderr(exit: Exit) -> str:
    return f"\n\n{code_block(exit.stderr)}" if exit.stderr.strip() and exit.code != 0 else ""
