"""A turn, from its start to the answer in the chat."""

import hashlib

from gateway.base.wording import prose
from gateway.contract.agent_events import Retrying, Said, TextDelta, TurnEnded, TurnStarted, Usage
from gateway.contract.messages import Buttons
from gateway.sessions.machine import asks, background, prompts, tool_uses
from gateway.sessions.machine.state import Message, Turn
from gateway.sessions.machine.step import Record, Spent, Step

_DRAFT_KEPT = 2000
_LONG_ASIDE = 300  # Shorter remarks between tool calls show only in the progress message.
_POSTS_REMEMBERED = 100


def started(step: Step, event: TurnStarted) -> None:
    state = step.state
    joining = [m for m in state.messages if m.prompt in event.prompts and m.stage == "sent"]
    if not state.turn:
        state.turn = Turn(started_at=step.now)
        background.forget_inferred(step)
    elif joining and state.turn.tools_run:
        state.turn.steered = True
    for message in joining:
        message.stage = "started"


def streamed(step: Step, event: TextDelta) -> None:
    if turn := step.state.turn:
        turn.draft = (turn.draft + event.text)[-_DRAFT_KEPT:]
        turn.retry = ""
        step.streamed += event.text


def said(step: Step, event: Said) -> None:
    if (turn := step.state.turn) and event.text.strip():
        set_aside(step, always_post=True)
        turn.said, turn.draft, turn.retry = event.text, "", ""


def set_aside(step: Step, *, always_post: bool = False) -> None:
    """The turn goes on, so what was last said is not its answer. It may matter all the same."""
    turn = step.state.turn
    if not turn or not turn.said:
        return
    turn.aside, turn.said = turn.said, ""
    step.effects.append(Record("assistant", turn.aside))
    matters = always_post or turn.steered or len(turn.aside) >= _LONG_ASIDE
    if matters and not _may_stay_silent(step.state.in_flight) and _first_post(turn, turn.aside):
        step.tell(turn.aside, silent=not turn.steered)
    turn.steered = False


def retrying(step: Step, event: Retrying) -> None:
    if turn := step.state.turn:
        of = f" of {event.limit}" if event.limit else ""
        turn.retry, turn.draft = f"Retry {event.attempt}{of}: {event.reason}", ""


def replied(step: Step, call: str, text: str, files: tuple[str, ...]) -> None:
    """The agent spoke through a tool. The keys make a second run of the call add nothing."""
    if text.strip():
        step.effects.append(Record("assistant", text, key=call))
        if step.state.turn:
            _first_post(step.state.turn, text)
    step.tell(text, files=files, key=f"{step.session.id}:reply:{call}")
    step.draw_attention("answer")


def ended(step: Step, event: TurnEnded) -> None:
    state = step.state
    answered = [m for m in state.messages if m.stage == "started" or m.prompt in event.prompts]
    turn = state.turn or Turn(started_at=step.now)
    if event.outcome == "done":
        _answer(step, turn, answered, event.text, event.buttons)
    elif event.outcome == "interrupted" or state.stopping:
        notice = state.stopping.notice if state.stopping else prompts.STOPPED
        _record_unfinished(step, turn)
        step.tell(notice)
        step.settle(answered, "interrupted", notice)
    else:
        _record_unfinished(step, turn)
        step.fail(answered, prose(event.text.strip() or "The agent failed, and gave no reason."))
    if answered or event.text or event.usage != Usage():
        seconds = step.now - (state.busy_since or turn.started_at)
        step.effects.append(Spent(event.outcome, seconds, event.usage))
    close(step)


def abandon(step: Step) -> None:
    """The process is gone, and its turn with it."""
    if turn := step.state.turn:
        _record_unfinished(step, turn)
    close(step)


def close(step: Step) -> None:
    state = step.state
    state.turn = state.busy_since = None
    state.used_at = step.now
    if state.stopping and state.stopping.sent:
        state.stopping = None
    tool_uses.wind_up(step)
    asks.withdraw_where(step, lambda ask: not ask.asked.background, "The turn is over.")


def _answer(step: Step, turn: Turn, answered: list[Message], text: str, buttons: Buttons) -> None:
    if turn.said.strip() not in text:
        set_aside(step, always_post=bool(text.strip()))
    recorded = not text.strip() or text == turn.aside
    text = text if text.strip() else turn.aside
    if text.strip():
        is_new = _first_post(turn, text)
        if is_new and not recorded:
            step.effects.append(Record("assistant", text))
        if is_new and not _may_stay_silent(answered, text):
            first = answered[0] if answered else None
            reply_to = first.source if first and not first.private else None
            step.tell(text, buttons=buttons, reply_to=reply_to)
            step.draw_attention("answer")
    elif answered and not turn.posted:
        step.effects.append(Record("note", "The turn was interrupted or ended with no text."))
        if not _may_stay_silent(answered):
            step.tell("The agent finished without saying anything.")
    step.settle(answered, "done", text)


def _may_stay_silent(messages: list[Message], answer: str | None = None) -> bool:
    """Whether every message is a check-up, and the answer, if known, the agreed all-clear."""

    def plain(text: str) -> str:
        return text.strip(" \n.!*_`\"'").casefold()

    return bool(messages) and all(
        m.silent_if and (answer is None or plain(answer) == plain(m.silent_if)) for m in messages
    )


def _first_post(turn: Turn, text: str) -> bool:
    digest = hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16]
    if digest in turn.posted:
        return False
    turn.posted = [*turn.posted[-_POSTS_REMEMBERED:], digest]
    return True


def _record_unfinished(step: Step, turn: Turn) -> None:
    if turn.said:
        step.effects.append(Record("assistant", turn.said))
    step.effects.append(Record("note", "The turn was interrupted."))
