"""Messages that have waited in a session for too long to run unasked."""

from gateway.base.digests import digest
from gateway.config.model import API_CHANNEL
from gateway.contract.extension import UserError
from gateway.sessions.machine.step import Settlement, Step
from gateway.sessions.message import Message
from gateway.sessions.staleness import RUNNING, question

_MAX_PARKED = 100


def discount(step: Step, worked: float) -> None:
    """Waiting behind a turn at work is what a queue is for, so those seconds age no message."""
    for message in step.state.messages:
        if message.waiting_since is not None:
            held = message.stage == "held"
            message.waiting_since = message.waiting_since + worked if held else step.now


def forget_restored_calls(step: Step) -> None:
    """The calls that an agent was making at the time of a backup may have run since."""
    process = step.state.process
    if process and step.rights.staleness.predates_restore(process.started_at):
        step.state.tool_requests = {}


def park_overdue(step: Step) -> None:
    state, staleness = step.state, step.rights.staleness
    for message in state.messages:
        if message.waiting_since is None:  # An earlier release stored it.
            message.waiting_since = max(state.used_at, state.last_output_at)
        since = message.waiting_since
        # The agent that a message was sent to before a restore is gone.
        lost = message.stage == "sent" and staleness.predates_restore(since)
        if step.muted and not staleness.predates_restore(since):
            continue  # A child may wait long for a slot, and its parent shows that it does.
        if (lost or message.stage == "held") and (why := staleness.reason(since, step.now)):
            _park(step, message, why)


def find(step: Step, token: str) -> Message:
    """The parked message that a button names."""
    for message in step.state.parked:
        if _token(message) == token and not step.record.archived_at:
            return message
    raise UserError("This button has expired.")


def unpark(step: Step, message: Message) -> None:
    state = step.state
    step.post(RUNNING, edits=_card(step, message))
    state.parked.remove(message)
    message.waiting_since, message.queued = step.now, True
    state.messages.append(message)


def drop(step: Step, message: Message, outcome: Settlement, why: str) -> None:
    """Settle a message that the agent has not been sent, wherever it waits."""
    state = step.state
    if message in state.parked:
        step.post(why, edits=_card(step, message))
    state.parked = [other for other in state.parked if other is not message]
    state.deferred = [other for other in state.deferred if other is not message]
    step.settle([message], outcome, why)


def _park(step: Step, message: Message, why: str) -> None:
    state = step.state
    if step.record.channel == API_CHANNEL or step.muted:  # Nobody can press a button.
        step.fail([message], f"{why} It was not run: send it again if you still want it.")
        return
    message.stage, message.prompt_id = "held", None
    state.messages = [other for other in state.messages if other is not message]
    state.parked.append(message)
    name = f"in {step.record.id} {_token(message)}"
    step.effects.append(question(why, message.words or message.text, name, _card(step, message)))
    step.mark_unread("question")
    if len(state.parked) > _MAX_PARKED:
        drop(step, state.parked[0], "refused", "Discarded: too many old messages were waiting.")


def _token(message: Message) -> str:
    """A message that is parked a second time gets a new question, with new buttons."""
    return digest(f"{message.key}/{message.waiting_since}", 10)


def _card(step: Step, message: Message) -> str:
    return f"{step.record.id}:late:{_token(message)}"
