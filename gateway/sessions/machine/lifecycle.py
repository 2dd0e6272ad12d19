"""The agent's process: its start, its binding to a conversation, and every way in which it ends."""

import signal
from collections.abc import Callable
from dataclasses import replace

from gateway.base.markdown import code, code_block, escape
from gateway.base.wording import prose
from gateway.contract.agent_events import Bound, ContextLost, ModeChanged, Ready
from gateway.contract.agent_requests import SetModel, SetPermissions
from gateway.contract.backend import Capability
from gateway.contract.messages import Sender
from gateway.hosts.client import Exit
from gateway.sessions.machine import asks, background, prompts, tool_uses, turns
from gateway.sessions.machine.state import Ending, Message, Process
from gateway.sessions.machine.step import Journal, Record, Step

_MOST_CRASHES = 3
_HEALTHY_RUN = 60.0
_RESUME_NOTE = (
    "[gateway] Your process crashed during the last turn, which began with any message above, and "
    "has been restarted. A tool call that was unfinished may or may not have taken effect: check "
    "before you repeat it. Do not redo what is done. Then carry on."
)
_WHY: dict[Ending, str] = {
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
}


def started(step: Step, process: Process) -> None:
    step.state.process, step.state.heard_at = process, step.now
    if step.session.resume_id and not process.resumed:
        _lose_context(step, "this agent cannot resume the earlier conversation")


def not_started(step: Step, why: str) -> None:
    _fail_to_start(step, prose(why))


def _fail_to_start(step: Step, why: str) -> None:
    state = step.state
    patient = [message for message in state.held if message.patient]
    state.deferred += patient
    state.messages = [message for message in state.messages if not message.patient]
    kept = f"\n\nIt will be told this with your next message:\n{prompts.quoted(patient)}"
    step.fail(state.held, f"The agent could not start: {why}{kept if patient else ''}")


def ready(step: Step, process: Process, event: Ready) -> None:
    process.ready = True
    step.state.commands, step.state.models = event.commands, event.models


def bound(step: Step, process: Process, event: Bound) -> None:
    before = step.session.resume_id
    if before and before != event.resume_id:
        step.effects.append(Journal("rebind", f"the agent left {before} for {event.resume_id}"))
        if not event.asked_for:
            step.tell("⚠️ The agent began a new conversation, so the earlier context is lost.")
    step.amend(backend=process.backend, home=process.home, resume_id=event.resume_id)


def binding_taken(step: Step, holder: str) -> None:
    _lose_context(step, f"the agent moved to a conversation that session {holder} holds")
    end(step, "closed")


def context_lost(step: Step, process: Process, event: ContextLost) -> None:
    if process.resumed:
        _lose_context(step, event.reason)
        process.ending = "context"


def _lose_context(step: Step, reason: str) -> None:
    step.effects += [Journal("unbind", reason), Record("note", f"Context lost: {reason}")]
    step.tell(f"⚠️ The earlier context is lost ({escape(reason)}). Carrying on without it.")
    step.amend(backend=None, home=None, resume_id=None, forked_from=None)


def mode_changed(step: Step, process: Process, event: ModeChanged) -> None:
    process.permissions = mode = event.permissions
    step.amend(permissions=None if mode == step.policy.permissions else mode)


def follow_defaults(step: Step) -> None:
    """An edit of the config outranks what a chat chose before it."""
    state, defaults = step.state, (step.policy.model, step.policy.permissions)
    if state.defaults and state.defaults[0] != defaults[0]:
        step.amend(model=None)
    if state.defaults and state.defaults[1] != defaults[1]:
        step.amend(permissions=None)
    state.defaults = defaults


def apply_live_settings(step: Step, process: Process) -> None:
    if process.model != step.model and step.can(Capability.SET_MODEL):
        process.model = step.model
        step.requests.append(SetModel(step.model))
    if process.permissions != step.permissions and _can_switch_mode(step, process):
        process.permissions = step.permissions
        step.requests.append(SetPermissions(step.permissions))


def _can_switch_mode(step: Step, process: Process) -> bool:
    modes = (process.permissions, step.permissions)
    return step.can(Capability.SET_PERMISSIONS) and "bypass" not in modes


def outdated(step: Step) -> bool:
    """Whether only a new process can have the settings now wanted."""
    process = step.state.process
    return process is not None and (
        process.fingerprint != step.policy.fingerprint
        or (process.model != step.model and not step.can(Capability.SET_MODEL))
        or (process.permissions != step.permissions and not _can_switch_mode(step, process))
    )


def end(step: Step, why: Ending) -> None:
    """Have the process ended. `exited` follows once its whole tree is gone."""
    if process := step.state.process:
        process.ending = process.ending or why


def revoke(step: Step, barred: Callable[[Sender], bool]) -> None:
    """Drop and end the work of people who are no longer allowed."""
    state = step.state
    prompts.withdraw(step, lambda message: bool(message.sender and barred(message.sender)))
    if any(task.requester and barred(task.requester) for task in state.tasks.values()):
        end(step, "revoked")
    elif (state.turn or state.in_flight) and state.requester and barred(state.requester):
        prompts.stop(step)


def abandon(step: Step) -> None:
    """Stop waiting for processes that cannot be ended."""
    if process := step.state.process:
        process.abandoned = True


def exited(step: Step, exit: Exit) -> None:
    state, process = step.state, step.state.process
    assert process
    tasks, in_turn, stopping = list(state.tasks.values()), bool(state.turn), state.stopping
    begun = [message for message in state.messages if message.stage == "started"]
    unbegun = [message for message in state.messages if message.stage == "sent"]
    state.process, state.tasks, state.calls, state.stopping = None, {}, {}, None
    asks.withdraw_where(step, lambda _: True, "The agent has ended.")
    turns.abandon(step)
    tool_uses.close_overdue(step, float("inf"))
    for message in state.in_flight:  # All of its output has been read, so "sent" means not begun.
        message.stage, message.prompt = "held", None

    ending = process.ending or ("shutdown" if exit.cause == "shutdown" else None)
    lost = f" Background work ended with it: {background.named(tasks)}." if tasks else ""
    if exit.cause == "lost" and not ending:
        _host_lost(step, in_turn, begun, unbegun, lost)
    elif ending == "context":
        return
    elif ending == "unready" or not (ending or process.ready):
        why = _WHY["unready"] if ending else f"it {_died(exit)}"
        _fail_to_start(step, f"{why}.{_stderr(exit)}")
    elif stopping:
        why = _WHY[ending] if ending else f"it {_died(exit)}"
        step.tell(f"{stopping.notice} The agent's process ended too: {why}.{lost}")
        step.settle(begun + unbegun, "interrupted", stopping.notice)
    elif ending and (in_turn or (unbegun and ending == "shutdown")):
        notice = f"The turn was interrupted: {_WHY[ending]}.{lost} Send a message to carry on."
        step.fail(begun + unbegun, notice)
    elif in_turn or unbegun:
        _crashed(step, process, exit, in_turn, begun, lost)
    elif tasks:
        what = f"was stopped, because {_WHY[ending]}" if ending else _died(exit)
        step.fail([], f"The agent {what}.{lost}")


def _host_lost(
    step: Step, in_turn: bool, begun: list[Message], unbegun: list[Message], lost: str
) -> None:
    if not (in_turn or unbegun or lost):
        return
    notice = "The host process ended, or the machine restarted, and the agent's work was cut off."
    notice += f"{lost} The conversation is kept: send a message to carry on."
    if begun:
        notice += f"\n\nInterrupted:\n{prompts.quoted(begun)}"
    if unbegun:
        notice += "\n\nIt is uncertain whether the agent got these. They were not sent again:\n"
        notice += prompts.quoted(unbegun)
    step.fail(begun + unbegun, notice)


def _crashed(
    step: Step, process: Process, exit: Exit, in_turn: bool, begun: list[Message], lost: str
) -> None:
    state = step.state
    state.crashes = 1 if step.now - process.started_at >= _HEALTHY_RUN else state.crashes + 1
    if state.crashes >= _MOST_CRASHES:
        last_line = exit.stderr.strip().rpartition("\n")[2]
        said = f" Its last words: {code(last_line)}" if last_line else ""
        notice = f"The agent crashed {state.crashes} times in a row, and stays stopped"
        step.fail(state.held, f"{notice} until your next message. It {_died(exit)}.{lost}{said}")
    elif not in_turn:
        if lost:
            step.fail([], f"The agent {_died(exit)}.{lost}")
    elif step.session.resume_id and step.can(Capability.RESUME):
        step.tell(f"⚠️ The agent {_died(exit)} mid-turn.{lost} Resuming it.{_stderr(exit)}")
        # The note takes the place of the interrupted messages, so its answer is theirs.
        note = _resume_note(process, begun)
        state.messages = [note, *(m for m in state.messages if m.key not in note.also)]
    else:
        step.fail(begun, f"The agent {_died(exit)} mid-turn.{lost}{_stderr(exit)}")


def _resume_note(process: Process, begun: list[Message]) -> Message:
    """It repeats the messages, since an agent that crashed at once may not have saved them."""
    asked = "\n\n".join(m.text.removesuffix(_RESUME_NOTE).strip() for m in begun).strip()
    return replace(
        begun[0] if begun else Message(key="", text=""),
        key=f"resume:{process.launch}",
        also=tuple(key for message in begun for key in (message.key, *message.also)),
        text=f"{asked}\n\n{_RESUME_NOTE}".strip(),
        command=False,
    )


def _died(exit: Exit) -> str:
    if exit.signal:
        return f"was killed by signal {exit.signal} ({signal.strsignal(exit.signal)})"
    return "ended" if exit.code is None else f"exited with code {exit.code}"


def _stderr(exit: Exit) -> str:
    return f"\n\n{code_block(exit.stderr)}" if exit.stderr.strip() and exit.code != 0 else ""
