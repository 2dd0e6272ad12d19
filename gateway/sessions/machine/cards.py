"""The messages that show asks: which asks share one, and when the chat rings for it.

Nothing is ever added to a card that has been posted, so a press can only answer what its card
showed from the start. What comes later gets a card of its own, and the chat is spared the ring.
"""

from collections.abc import Iterator

from gateway.base.digests import digest
from gateway.base.markdown import escape
from gateway.contract.messages import Buttons
from gateway.sessions.machine import ask_text
from gateway.sessions.machine.state import Ask, SessionState
from gateway.sessions.machine.step import Step

EXPIRED = "This request has expired."
#: Requests that an agent makes at once arrive some hundredths of a second apart.
GATHER = 0.3
#: Other agents ask about one call after another. So long after an answer, its giver still looks.
WATCHED_FOR = 10.0
#: If they did not look after all, the chat rings this much later.
RING_AFTER = 60.0
_MAX_REQUESTS = 4  # A row has a button for each.
_MAX_LENGTH = 1700  # An edit reaches only the last part of a text that a platform splits.


def key_prefix(session: str) -> str:
    """With a card's id behind it, this is the card's key in the outbox."""
    return f"{session}:ask:"


def new_token(step: Step, name: str) -> str:
    return digest(f"{step.now}/{name}", 10)


def named(state: SessionState, token: str) -> list[Ask]:
    """The ask with this token, or the open asks of the card with this id."""
    return [ask for ask in state.asks.values() if token in (ask.token, ask.card)]


def show(step: Step, asks: list[Ask]) -> None:
    """Post one card."""
    state = step.state
    silent = _is_watched(step) or any(ask.rung for ask in state.asks.values())
    for number, ask in enumerate(asks, 1):
        ask.shown, ask.rung = True, not silent
        if len(asks) > 1:
            ask.shared_card, ask.number = new_token(step, f"card/{asks[0].token}"), number
    text, buttons = _content(step, asks)
    step.post_always(text, buttons=buttons, silent=silent, key=_key(step, asks[0]))
    step.mark_unread("question")


def redraw(step: Step, asks: list[Ask]) -> None:
    text, buttons = _content(step, asks)
    step.post_always(text, buttons=buttons, edits=_key(step, asks[0]))


def settle(step: Step, closed: list[Ask], outcome: str) -> None:
    """Put a line with the outcome in the place of each of these asks."""
    state, ids = step.state, {ask.asked.id for ask in closed}
    for card in dict.fromkeys(ask.card for ask in closed):
        asks = [ask for ask in closed if ask.card == card]
        lines = [*state.settled_on_cards.pop(card, ()), ask_text.settled(asks, outcome)]
        if left := [ask for ask in named(state, card) if ask.asked.id not in ids]:
            state.settled_on_cards[card] = lines
            redraw(step, left)
        elif asks[0].shown:
            step.post_always("\n\n".join(lines), edits=_key(step, asks[0]))
        else:
            step.post_always("\n\n".join(lines), silent=True)


def deadlines(step: Step) -> Iterator[float | None]:
    yield _gathered_at(step.state)
    yield from (_reminder_at(step, ask) for ask in step.state.asks.values())


def handle_overdue(step: Step) -> None:
    state = step.state
    if (gathered_at := _gathered_at(state)) is not None and gathered_at <= step.now:
        waiting = [ask for ask in state.asks.values() if not ask.shown]
        for ask in waiting:  # They get one reminder, and run out together.
            ask.asked_at = waiting[0].asked_at
        for asks in _shares(step, waiting):
            show(step, asks)
    due = [a for a in state.asks.values() if (at := _reminder_at(step, a)) and at <= step.now]
    if due:  # One reminder speaks for all that is open.
        shown = [ask for ask in state.asks.values() if ask.shown]
        usual = any(ask.asked_at + step.policy.timers.approval_reminder <= step.now for ask in due)
        for ask in shown:
            ask.rung, ask.reminded = True, ask.reminded or usual
        more = f", and {len(shown) - 1} more" if len(shown) > 1 else ""
        step.post_always(f"🔔 Still waiting for your answer: {escape(due[0].asked.title)}{more}")


def _gathered_at(state: SessionState) -> float | None:
    waiting = [ask.asked_at for ask in state.asks.values() if not ask.shown]
    return max(waiting[:_MAX_REQUESTS]) + GATHER if waiting else None


def _reminder_at(step: Step, ask: Ask) -> float | None:
    state = step.state
    if not ask.shown:
        return None
    usual = ask.asked_at + step.policy.timers.approval_reminder
    if not any(other.rung for other in state.asks.values()):
        soon = max(ask.asked_at, state.answered_at) + RING_AFTER
        return soon if ask.reminded else min(soon, usual)
    return None if ask.reminded else usual


def _is_watched(step: Step) -> bool:
    state = step.state
    same_work = not state.turn or state.turn.started_at <= state.answered_at
    return same_work and step.now - state.answered_at <= WATCHED_FOR


def _shares(step: Step, waiting: list[Ask]) -> list[list[Ask]]:
    """These approvals, in order, as cards that each fit one message and have one requester."""
    cards: list[list[Ask]] = []
    for ask in waiting:
        joined = [*cards[-1], ask] if cards else []
        if (
            1 < len(joined) <= _MAX_REQUESTS
            and joined[0].requester == ask.requester
            and len(ask_text.card(step, joined)) <= _MAX_LENGTH
        ):
            cards[-1] = joined
        else:
            cards.append([ask])
    return cards


def _content(step: Step, asks: list[Ask]) -> tuple[str, Buttons]:
    settled = step.state.settled_on_cards.get(asks[0].card, ())
    return "\n\n".join([*settled, ask_text.card(step, asks)]), ask_text.buttons(step, asks)


def _key(step: Step, ask: Ask) -> str:
    return key_prefix(step.record.id) + ask.card
