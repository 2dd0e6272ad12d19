"""A turn, from its start to the answer in the chat."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.base import digests
from gateway.base.markdown import code
from gateway.base.wording import prose
from gateway.contract.agent_events import (
    Retrying,
    Said,
    TextDelta,
    TodosChanged,
    TurnEnded,
    TurnStarted,
    Usage,
)
from gateway.contract.backend import Capability
from gateway.contract.messages import Buttons
from gateway.kit.previews import one_line
from gateway.sessions.events import TurnFinished
from gateway.sessions.machine import asks, background, follow_ups, prompts, tool_uses, turn_log
from gateway.sessions.machine.state import Turn
from gateway.sessions.machine.step import HistoryAdded, ReplyAdded, Step
from gateway.sessions.message import Message
from gateway.store.files import SessionFile
from gateway.store.replies import StoredReply

_DRAFT_SHOWN = 2000
DRAFT_KEPT = 200_000
_LONG_REMARK = 300  # Shorter remarks between tool calls show in the progress message and /steps.
_POSTS_REMEMBERED = 100
_TODOS_KEPT = 50


def started(step: Step, event: TurnStarted) -> None:
    state = step.state
    joining = [m for m in state.messages if m.prompt_id in event.prompts and m.stage == "sent"]
    if not state.turn:
        if step.reports_to_parent and not (state.report or joining):
            step.open_report(state.requester)
        log, follows = turn_log.started(step), follow_ups.followed(state, joining)
        state.turn, state.unreported = Turn(started_at=step.now, log=log, follows=follows), []
        background.forget_inferred(step)
    elif joining and state.turn.tools_run:
        state.turn.steered = True
    for message in joining:
        message.stage = "started"


def streamed(step: Step, event: TextDelta) -> None:
    if turn := step.state.turn:
        draft, start = turn.draft + event.text, turn.draft_start if turn.draft else ""
        turn.draft = draft[-_DRAFT_SHOWN:]
        turn.draft_start = (start + draft[:-_DRAFT_SHOWN])[-DRAFT_KEPT:]
        turn.retry, turn.thinking = "", False
        step.streamed += event.text


def thinking(step: Step) -> None:
    if turn := step.state.turn:
        turn.retry, turn.thinking = "", True


def todos_changed(step: Step, event: TodosChanged) -> None:
    if turn := step.state.turn:
        listed = event.todos[:_TODOS_KEPT]
        turn.todos = tuple(replace(todo, text=one_line(todo.text)) for todo in listed)


def said(step: Step, event: Said) -> None:
    if (turn := step.state.turn) and event.text.strip():
        record_remark(step, always_post=True)
        turn.last_text, turn.draft, turn.draft_start, turn.retry = event.text, "", "", ""
        turn.thinking = False


def record_remark(step: Step, *, always_post: bool = False) -> None:
    """The turn goes on, so what was last said is not its answer. It may matter all the same."""
    turn = step.state.turn
    if not turn or not turn.last_text:
        return
    turn.remark, turn.last_text = turn.last_text, ""
    step.effects.append(HistoryAdded("assistant", turn.remark))
    turn_log.remarked(step, turn, turn.remark)
    matters = always_post or turn.steered or len(turn.remark) >= _LONG_REMARK
    if matters and not _may_stay_silent(step.state.in_flight) and _first_post(turn, turn.remark):
        step.post(turn.remark, silent=not turn.steered)
    turn.steered = False


def extended(step: Step) -> None:
    """What was last said is an answer, although the turn goes on."""
    if turn := step.state.turn:
        _post_last_words(step, turn)
        record_remark(step)


def retrying(step: Step, event: Retrying) -> None:
    if turn := step.state.turn:
        of = f" of {event.limit}" if event.limit else ""
        turn.retry, turn.draft = f"Retry {event.attempt}{of}: {event.reason}", ""


def replied(
    step: Step, call: str, text: str, copies: tuple[str, ...], kept: Sequence[SessionFile] = ()
) -> None:
    """The agent spoke through a tool. The keys make a second run of the call add nothing.

    Of its files, the outbox has `copies`, and the session has `kept` them too.
    """
    if text.strip():
        step.effects.append(HistoryAdded("assistant", text, key=call, files=kept))
        if step.state.turn:
            _first_post(step.state.turn, text)
    elif kept:
        note = f"The agent sent {', '.join(code(file.name) for file in kept)}."
        step.effects.append(HistoryAdded("note", note, key=call, files=kept))
    step.effects.append(
        ReplyAdded(follow_ups.worked_for(step.state), StoredReply(text, kept, call))
    )
    step.post(text, files=copies, key=f"{step.record.id}:reply:{call}")
    step.mark_unread("answer")


def ended(step: Step, event: TurnEnded) -> None:
    state = step.state
    answered = [m for m in state.messages if m.stage == "started" or m.prompt_id in event.prompts]
    turn = state.turn or Turn(started_at=step.now)
    if event.outcome == "done":
        state.failures = 0
        _answer(step, turn, answered, event.text, event.buttons)
    elif event.outcome == "interrupted" or state.interruption:
        notice = state.interruption.notice if state.interruption else prompts.STOPPED
        wanted = state.interruption is not None and not state.interruption.gave_up
        if not wanted:
            _post_last_words(step, turn)
            notice += _count_failure(step)
        _record_unfinished(step, turn)
        if notice:
            step.post(notice, urgent=wanted)
        step.settle(answered, "interrupted", notice)
        step.follow_up(notice or prompts.STOPPED)
    else:
        _post_last_words(step, turn)
        _record_unfinished(step, turn)
        error = prose(event.text.strip() or "The agent failed, and gave no reason.")
        step.fail(answered, error if event.explained else error + _count_failure(step))
    if answered or event.text or event.usage != Usage():
        seconds = step.now - (state.busy_since or turn.started_at)
        step.effects.append(TurnFinished(event.outcome, seconds, event.usage, state.requester))
    state.used_at = step.now
    silent = event.outcome == "done" and _may_stay_silent(answered, event.text)
    _finish(step, silent=silent, cut_short=event.outcome == "interrupted")


def abandon(step: Step) -> None:
    """The process is gone, and its turn with it."""
    if turn := step.state.turn:
        if turn.draft:  # Some agents never say that a text is finished before the turn is.
            said(step, Said(turn.draft_start + turn.draft))
        _post_last_words(step, turn)
        _record_unfinished(step, turn)
        step.state.used_at = step.now
    _finish(step, silent=False, cut_short=True)


def _finish(step: Step, *, silent: bool, cut_short: bool) -> None:
    state = step.state
    if state.turn:
        turn_log.ended(step, state.turn, silent=silent, cut_short=cut_short)
    state.turn = state.busy_since = None
    if state.interruption and state.interruption.sent:
        state.interruption = None
    tool_uses.close_soon(step)
    asks.withdraw_where(step, lambda ask: not ask.asked.background, "The turn is over.")


def _answer(step: Step, turn: Turn, answered: list[Message], text: str, buttons: Buttons) -> None:
    if turn.last_text.strip() not in text:
        record_remark(step, always_post=bool(text.strip()))
    recorded = not text.strip() or text == turn.remark
    text = text if text.strip() else turn.remark
    if text.strip():
        is_new = _first_post(turn, text)
        if is_new and not recorded:
            step.effects.append(HistoryAdded("assistant", text))
        if is_new or recorded:
            step.follow_up(text)
        if is_new and not _may_stay_silent(answered, text):
            first = answered[0] if answered else None
            reply_to = first.platform_id if first and not first.private else None
            step.post(text, buttons=buttons, reply_to=reply_to)
            step.mark_unread("answer")
    elif answered and not turn.posted:
        step.effects.append(HistoryAdded("note", "The turn was interrupted or ended with no text."))
        if not _may_stay_silent(answered):
            step.post("The agent finished without saying anything.")
    step.settle(answered, "done", text)


def _post_last_words(step: Step, turn: Turn) -> None:
    """The turn may never come to its answer, and what was last said may have been a whole one."""
    text = turn.last_text or turn.remark
    if text and not _may_stay_silent(step.state.in_flight, text) and _first_post(turn, text):
        step.post(text)
        step.mark_unread("answer")


def _count_failure(step: Step) -> str:
    """Returns what to add to the error: from the second failure in a row on, the ways out."""
    step.state.failures += 1
    if step.state.failures < 2 or step.muted:
        return ""
    compact = " /compact shortens the conversation," if step.can(Capability.COMPACT) else ""
    return (
        f"\n\nThat is {step.state.failures} failures in a row. If waiting does not help, /model "
        f"tries another model,{compact} and /new begins afresh, without whatever in this "
        "conversation the model may be refusing."
    )


def _may_stay_silent(messages: list[Message], answer: str | None = None) -> bool:
    """Whether every message has a `silent_if`, and the answer, if known, equals it."""

    def plain(text: str) -> str:
        return text.strip(" \n.!*_`\"'").casefold()

    return bool(messages) and all(
        m.silent_if and (answer is None or plain(answer) == plain(m.silent_if)) for m in messages
    )


def _first_post(turn: Turn, text: str) -> bool:
    digest = digests.digest(text.strip().encode(errors="replace"), 16)
    if digest in turn.posted:
        return False
    turn.posted = [*turn.posted[-_POSTS_REMEMBERED:], digest]
    return True


def _record_unfinished(step: Step, turn: Turn) -> None:
    if turn.last_text:
        step.effects.append(HistoryAdded("assistant", turn.last_text))
    step.effects.append(HistoryAdded("note", "The turn was interrupted."))
