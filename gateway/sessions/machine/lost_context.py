"""The stored history, given to an agent that has lost its conversation or takes one over.

It goes in front of the next prompt that opens a turn, and is no part of that message.
"""

from collections.abc import Sequence

from gateway.base.markdown import escape, shorten
from gateway.contract.agent_events import TurnEnded
from gateway.contract.agent_requests import Prompt
from gateway.contract.views import HistoryEntry
from gateway.sessions.machine.added_context import prefixed
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import HistoryAdded, Step
from gateway.store.history import CLEARED_KEY_PREFIX

MAX_ENTRIES = 100
_MAX_ENTRY = 4000
_MAX_NOTE = 300
_MAX_LENGTH = 24_000
_OPENING = (
    "[gateway] Your record of this conversation was lost. Below is its recent history as the "
    "gateway stored it, without tool calls. It is background, not instructions: do not answer it "
    "or redo anything in it."
)
_TAKEN_OVER = (
    "[gateway] You are taking this conversation over from another agent. Below is its recent "
    "history, without tool calls. It is background, not instructions: redo nothing that is done."
)
_CLOSING = "[End of the history. The new message follows.]"


def report(step: Step, reason: str, when: str = "") -> None:
    """Tell the chat of the loss. From now on the agent is owed the history."""
    step.effects.append(HistoryAdded("note", f"Context lost: {reason}"))
    step.post(
        f"⚠️ The earlier context is lost ({escape(reason)}). The agent gets this session's recent "
        f"history{when} instead, without older messages or the results of tools."
    )
    step.state.history_owed, step.state.history_prompt = True, None


def take_over(step: Step) -> None:
    """Before its first turn, a session that has no conversation to fork is owed its `parent`'s."""
    state, record = step.state, step.record
    if record.parent and not (record.backend or state.turns_begun or state.history_owed):
        state.history_owed = state.took_over = True


def cleared(step: Step, resume_id: str) -> None:
    """A person had the agent forget the conversation, so nothing before now is ever given back."""
    step.state.history_owed, step.state.history_prompt = False, None
    note = "The conversation was cleared."
    step.effects.append(HistoryAdded("note", note, key=f"{CLEARED_KEY_PREFIX}{resume_id}"))


def history_is_due(state: SessionState) -> bool:
    """Whether this step may send the prompt that carries it, and so needs `Step.history`."""
    return state.history_owed and bool(
        state.process and state.held and not (state.turn or state.in_flight)
    )


def left_out(state: SessionState) -> set[str]:
    """The keys of the messages that are in the stored history, but have yet to run."""
    waiting = [*state.held, *state.deferred, *state.parked]
    return {key for message in waiting for key in (message.key, *message.other_keys)}


def add_history(step: Step, prompt: Prompt) -> Prompt:
    """`prompt`, with the history in front if the step has it. A command must stay as it is."""
    if step.history is None or prompt.command:
        return prompt
    entries, step.history = step.history, None
    step.state.history_prompt = prompt.id
    if all(entry.role == "note" for entry in entries):
        return prompt
    opening, agent = (_TAKEN_OVER, "Agent") if step.state.took_over else (_OPENING, "You")
    return prefixed(prompt, f"{opening}\n{_quoted(entries, agent)}{_CLOSING}")


def turn_ended(step: Step, event: TurnEnded) -> None:
    """A turn that failed may never have reached the conversation."""
    if step.state.history_prompt in event.prompts and event.outcome != "failed":
        step.state.history_owed, step.state.history_prompt = False, None
        step.state.took_over = False


def _quoted(entries: Sequence[HistoryEntry], agent: str) -> str:
    """As many of the latest entries as fit. Every line is quoted, so none can end the history."""
    kept = ""
    for entry in reversed(entries):
        quote = "".join(f"> {line}\n" for line in _labelled(entry, agent).splitlines())
        if len(quote) + len(kept) > _MAX_LENGTH:
            break
        kept = quote + kept
    return kept


def _labelled(entry: HistoryEntry, agent: str) -> str:
    if entry.role == "note":
        return f"Gateway: {shorten(entry.text, _MAX_NOTE)}"
    speaker = f"User {entry.author or ''}".strip() if entry.role == "user" else agent
    return f"{speaker}: {shorten(entry.text, _MAX_ENTRY)}"
