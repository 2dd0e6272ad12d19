"""What happened behind the agent's back, such as an undo. It goes in front of the next prompt."""

from dataclasses import replace

from gateway.base.markdown import shorten
from gateway.contract.agent_events import TurnEnded
from gateway.contract.agent_requests import Prompt
from gateway.sessions.machine.state import AddedContext
from gateway.sessions.machine.step import HistoryAdded, Step

_KEPT = 20
_MAX_LENGTH = 4000


def add(step: Step, text: str, key: str) -> None:
    state = step.state
    if all(added.key != key for added in state.added_context):
        added = AddedContext(key=key, text=shorten(text, _MAX_LENGTH))
        state.added_context = [*state.added_context, added][-_KEPT:]
        step.effects.append(HistoryAdded("note", added.text))


def prepend(step: Step, prompt: Prompt) -> Prompt:
    """`prompt`, with what the agent has yet to be told in front. A command must stay as it is."""
    in_flight = {message.prompt_id for message in step.state.in_flight} - {prompt.id}
    owed = [a for a in step.state.added_context if not a.told and a.prompt_id not in in_flight]
    if not owed or prompt.command:
        return prompt
    for added in owed:
        added.prompt_id = prompt.id
    return prefixed(prompt, "\n".join(f"[gateway] {added.text}" for added in owed))


def prefixed(prompt: Prompt, text: str) -> Prompt:
    """A terminal types `words`, and its shell would run the text."""
    words = prompt.text if prompt.words is None else prompt.words
    return replace(prompt, text=f"{text}\n\n{prompt.text}", words=words)


def turn_ended(step: Step, event: TurnEnded) -> None:
    """A turn that failed or was stopped may never have reached the conversation."""
    for added in step.state.added_context:
        if added.prompt_id in event.prompts and event.outcome == "done":
            added.text, added.prompt_id, added.told = "", None, True
