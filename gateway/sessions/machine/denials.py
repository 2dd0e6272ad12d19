"""A reply to an approval's card: it denies the request, and the agent gets the reason."""

from gateway.contract.backend import Capability
from gateway.contract.messages import Sender
from gateway.sessions.events import Settled
from gateway.sessions.machine import access, ask_text, asks, cards, prompts
from gateway.sessions.machine.state import Ask
from gateway.sessions.machine.step import HistoryAdded, Step
from gateway.sessions.message import Message

_MAX_REASON = 4000  # A longer one goes as a prompt, since a tool's refusal stays in the state.


def deniable_cards(step: Step, by: Sender) -> list[str]:
    """The outbox's keys for the cards whose approvals this person's reply would deny."""
    keys = (cards.key_prefix(step.record.id) + ask.card for ask in step.state.asks.values())
    return [key for key in dict.fromkeys(keys) if denied_by_reply(step, key, by)]


def denied_by_reply(step: Step, message_key: str, by: Sender) -> list[Ask]:
    """The approvals that this person's reply to this message of the outbox would deny."""
    card = message_key.removeprefix(cards.key_prefix(step.record.id))
    admin = by.id in step.rights.admins
    return [
        ask
        for ask in cards.named(step.state, card)
        if ask.asked.kind == "approval" and asks.may_answer(ask, by, admin)
    ]


def submit_reply(step: Step, message_key: str, message: Message, plain: bool) -> None:
    """Submit a message that replies to a card. If that is closed by now, it is like any other."""
    by, words = message.sender, message.words or ""
    assert by
    if not (denied := denied_by_reply(step, message_key, by)):
        access.submit(step, message, by.name)
    elif plain and len(words) <= _MAX_REASON and all(ask.asked.hears_reason for ask in denied):
        asks.deny_with_reason(step, denied, words, by)
        keys = (message.key, *message.other_keys)
        step.effects += [HistoryAdded("user", words, by.name), Settled(keys, "done", "")]
    else:
        _deny_and_prompt(step, denied, message, by)


def _deny_and_prompt(step: Step, denied: list[Ask], message: Message, by: Sender) -> None:
    """The answer cannot carry the reason, so a prompt does."""
    what = "; ".join(map(ask_text.gist, denied))
    message.text = f"[The user denied this, and says why below. {what}]\n{message.text}"
    access.submit(step, message, by.name, announce_delay=False)
    asks.deny_with_reason(step, denied, (message.words or "")[:_MAX_REASON], by)
    if step.can(Capability.STEER) and not message.queued:
        # The denial sets the model going again, so the prompt must be there first.
        step.last_requests += step.requests
        step.requests.clear()
    elif step.state.turn and not all(ask.asked.background for ask in denied):
        prompts.interrupt_turn(step)  # Or the agent would carry on, not knowing why.
