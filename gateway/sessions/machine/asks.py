"""Approvals, questions and plans, from being asked to being closed exactly once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from gateway.base.markdown import escape, shorten
from gateway.base.wording import format_duration
from gateway.contract.agent_events import Asked, AskWithdrawn
from gateway.contract.agent_requests import Answer, Decision
from gateway.contract.extension import NotFound, UserError
from gateway.contract.messages import Sender
from gateway.kit.previews import one_line
from gateway.sessions.events import Settled
from gateway.sessions.machine import ask_text, cards, saved_rules
from gateway.sessions.machine.state import Ask, SessionState
from gateway.sessions.machine.step import HistoryAdded, Step
from gateway.store.sessions import NO_PARENT

_DECISIONS_KEPT = 50
#: The state is stored again at each step, so the open asks share this many characters.
_FULL_DETAILS_KEPT = 400_000
_LEAST_KEPT = 5000
_OUTCOMES = {
    "allow": "✅ Allowed",
    "allow-session": "✅ Allowed for this session",
    "allow-always": "✅ Always allowed",
    "allow-edits": "✅ Approved with its edits",
    "deny": "🚫 Denied",
}


def opened(step: Step, asked: Asked, from_gateway: bool = False) -> None:
    state = step.state
    if asked.id in state.asks or (from_gateway and asked.id in state.tool_decisions):
        return
    if why := _nobody_to_ask(step, asked):
        _deny_unasked(step, asked, from_gateway, why)
        return
    # It is not known which task a sub-agent's request comes from. If that matters, admins decide.
    behind = [task.requester for task in state.tasks.values()] if asked.background else []
    people = {person.id if person else None for person in behind or [state.requester]}
    ask = state.asks[asked.id] = Ask(
        asked=_within_bounds(step, asked),
        token=cards.new_token(step, asked.id),
        asked_at=step.now,
        requester=people.pop() if len(people) == 1 else None,
        from_gateway=from_gateway,
        shown=False,
        rung=False,
    )
    if asked.kind == "plan" and asked.detail.strip():
        step.post_always(asked.detail, silent=True)
        step.effects.append(HistoryAdded("assistant", asked.detail))
    if asked.kind != "approval":  # An approval waits a moment for others, to share their card.
        cards.show(step, [ask])


def _nobody_to_ask(step: Step, asked: Asked) -> str | None:
    if step.record.child_of == NO_PARENT and not step.current:
        return "Nobody is here to answer."
    if step.record.ceiling.read_only and asked.kind != "question":
        return "This session may only read. Say what you have found in your final answer."
    return None


def _deny_unasked(step: Step, asked: Asked, from_gateway: bool, why: str) -> None:
    ask = Ask(asked=asked, token="", asked_at=step.now, requester=None, from_gateway=from_gateway)
    _tell_asker(step, ask, Answer(asked.id, "deny", reason=why))
    if from_gateway:
        step.state.tool_refusals[asked.id] = why
    if asked.kind == "plan" and asked.detail.strip():  # An agent may put its findings there.
        step.post(asked.detail)
        step.effects.append(HistoryAdded("assistant", asked.detail))
    step.effects.append(HistoryAdded("note", f"Denied unasked. {ask_text.gist(ask)}"))


def follow_rules(step: Step) -> None:
    """Allow what the saved rules cover. If the chat has seen no card, it is told nothing."""
    covered = [ask for ask in step.state.asks.values() if saved_rules.cover(step, ask)]
    for ask in covered:
        _tell_asker(step, ask, Answer(ask.asked.id, "allow"))
    cards.settle(step, [ask for ask in covered if ask.shown], "✅ Allowed by a saved rule")
    for ask in covered:
        _forget(step, ask, f"Allowed by a saved rule. {ask_text.gist(ask)}")


def pressed(step: Step, token: str, choice: str, by: Sender, admin: bool) -> str:
    """Take a press of a button, for one ask or for all of a card. Returns a word for it."""
    if not (asks := cards.named(step.state, token)):
        raise UserError(cards.EXPIRED)
    if not may_answer(asks[0], by, admin):
        raise UserError("Only the person who asked, or an admin, can answer this.")
    if choice == "allow-always" and not saved_rules.apply_here(step):
        raise UserError("Saved rules do not apply in plan mode, or under a group's limit.")
    if all(choice != word for row in ask_text.choices(step, asks) for _, word in row):
        raise UserError("That is not one of this request's choices.")
    if choice not in _OUTCOMES:
        return _pick(step, asks[0], choice, by)
    outcome = f"{_OUTCOMES[choice]} by {escape(by.name)}"
    if choice == "allow-always":
        saved_rules.save(step, asks, by)
        covers = ask_text.listed(rule.covers for rule in saved_rules.offered(step, asks))
        outcome += f": {covers}. See /rules"
    for ask in asks:
        decision: Decision = "deny" if choice == "deny" else "allow"
        if choice == "allow-session" and ask.asked.scope:
            decision = "allow-session"
            step.state.grants += [rule for rule in ask.asked.rules if rule not in step.state.grants]
        answer = Answer(ask.asked.id, decision, reason="The user declined.")
        _tell_asker(step, ask, replace(answer, accept_edits=choice == "allow-edits"))
    step.state.answered_at = step.now
    _close(step, asks, outcome)
    return _OUTCOMES[choice][2:]


def may_answer(ask: Ask, by: Sender, admin: bool) -> bool:
    return admin or by.id == ask.requester


def deny_with_reason(step: Step, asks: list[Ask], reason: str, by: Sender) -> None:
    for ask in asks:
        told = f"The user declined, and said: {reason}" if reason else "The user declined."
        _tell_asker(step, ask, Answer(ask.asked.id, "deny", reason=told))
        if ask.from_gateway:
            step.state.tool_refusals[ask.asked.id] = told
    step.state.answered_at = step.now
    why = f": {escape(one_line(reason, 100))}" if reason else ""
    _close(step, asks, f"🚫 Denied by {escape(by.name)}{why}")


def typed(step: Step, keys: list[str], text: str, by: Sender, admin: bool) -> bool:
    """Take a message as the answer to an open question or plan. Whether there was one."""
    for ask in step.state.asks.values():
        if ask.asked.kind != "approval" and may_answer(ask, by, admin):
            if ask_text.question(ask):
                _answer_question(step, ask, text, by)
            else:
                _tell_asker(step, ask, Answer(ask.asked.id, "deny", reason=text))
                _close(step, [ask], f"✏️ {escape(by.name)} asked for changes")
                step.effects.append(HistoryAdded("user", text, by.name))
            step.effects.append(Settled(keys, "done", ""))
            return True
    return False


def answer_as_operator(
    step: Step, token: str, choice: str | None, text: str | None, by: Sender
) -> str:
    """Take either a button's `choice`, or a `text` in answer to a question or a plan."""
    if not (asks := cards.named(step.state, token)):
        raise NotFound(cards.EXPIRED)
    if choice is not None and text is None:
        return pressed(step, token, choice, by, True)
    if choice is not None or not (text and text.strip()):
        raise UserError("Give either a `choice` or a `text`.")
    if (ask := asks[0]).asked.kind == "approval":
        raise UserError("Only a question or a plan can be answered in words. Give a `choice`.")
    if next(a for a in step.state.asks.values() if a.asked.kind != "approval") is not ask:
        raise UserError("Answer this session's earlier question first.")
    typed(step, [], text, Sender(ask.requester or by.id, by.name), True)
    return "Answered"


def withdraw_orphans(step: Step) -> None:
    """A call over HTTP ends with the gateway that served it, so nobody awaits its approval."""
    if step.record.machine is None:  # On another machine, a relay keeps the call open.
        withdraw_unawaited(step, (), "The gateway restarted.")


def unawaited(state: SessionState, http_calls: Iterable[str]) -> list[Ask]:
    """The approvals for the gateway's tools that no call waits for."""
    calls = (*http_calls, *(call.call_id for call in state.tool_requests.values()))
    awaited = {f"tool:{call}" for call in calls}
    return [a for a in state.asks.values() if a.from_gateway and a.asked.id not in awaited]


def withdraw_unawaited(step: Step, http_calls: Iterable[str], why: str) -> None:
    withdraw_where(step, unawaited(step.state, http_calls).__contains__, why)


def withdrawn(step: Step, event: AskWithdrawn) -> None:
    withdraw_where(step, lambda ask: ask.asked.id == event.id, "No longer needed.")


def withdraw_where(step: Step, which: Callable[[Ask], bool], why: str) -> None:
    asks = [ask for ask in step.state.asks.values() if which(ask)]
    for ask in asks:
        if ask.from_gateway:
            _tell_asker(step, ask, Answer(ask.asked.id, "deny"))
    _close(step, asks, f"Expired. {why}")


def deadlines(step: Step) -> Iterator[float | None]:
    yield from cards.deadlines(step)
    yield from (a.asked_at + step.policy.timers.approval_timeout for a in step.state.asks.values())


def handle_overdue(step: Step) -> None:
    timeout, asks = step.policy.timers.approval_timeout, step.state.asks.values()
    if unanswered := [ask for ask in asks if ask.asked_at + timeout <= step.now]:
        for ask in unanswered:
            answer = Answer(ask.asked.id, "deny", reason="Nobody answered in time.", expired=True)
            _tell_asker(step, ask, answer)
        _close(step, unanswered, "🚫 Denied: no answer in time")
        what = "the request was" if len(unanswered) == 1 else "the requests were"
        step.post_always(f"Nobody answered within {format_duration(timeout)}, so {what} denied.")
    cards.handle_overdue(step)


def _within_bounds(step: Step, asked: Asked) -> Asked:
    used = sum(len(ask.asked.full_detail) for ask in step.state.asks.values())
    room, whole = max(_FULL_DETAILS_KEPT - used, _LEAST_KEPT), asked.full_detail
    if len(whole) <= room:
        return asked
    cut = f"\n… {len(whole) - room:,} more characters were not kept: too many long requests wait."
    return replace(asked, full_detail=whole[:room] + cut)


def _pick(step: Step, ask: Ask, choice: str, by: Sender) -> str:
    """A press of one of a question's options, or of Done."""
    question = ask_text.question(ask)
    assert question
    if choice == "done":
        if not ask.picked:
            raise UserError("Choose at least one, or press Skip.")
        _answer_question(step, ask, ", ".join(question.options[i] for i in ask.picked), by)
    elif question.several:
        ask.picked = sorted(set(ask.picked) ^ {int(choice)})
        cards.redraw(step, [ask])
        return ""
    else:
        _answer_question(step, ask, question.options[int(choice)], by)
    return "Answered"


def _answer_question(step: Step, ask: Ask, answer: str, by: Sender) -> None:
    outcome = f"✅ {escape(by.name)}: {escape(shorten(answer, 200))}"
    answers, step.state.answered_at = [*ask.answers, answer], step.now
    if len(answers) == len(ask.asked.questions):
        _tell_asker(step, ask, Answer(ask.asked.id, "allow", tuple(answers)))
        _close(step, [ask], outcome)
    else:
        cards.settle(step, [ask], outcome)
        step.effects.append(HistoryAdded("note", f"{ask_text.text(ask)}\n\n{outcome}"))
        ask.answers, ask.picked, ask.rung = answers, [], False
        ask.token = cards.new_token(step, f"{ask.asked.id}/{len(answers)}")
        cards.show(step, [ask])


def _tell_asker(step: Step, ask: Ask, answer: Answer) -> None:
    state = step.state
    if not ask.from_gateway:
        step.requests.append(answer)
        return
    decisions = dict([*state.tool_decisions.items()][-_DECISIONS_KEPT:])
    state.tool_decisions = decisions | {answer.id: answer.decision != "deny"}
    state.tool_refusals = {k: why for k, why in state.tool_refusals.items() if k in decisions}


def _close(step: Step, asks: list[Ask], outcome: str) -> None:
    cards.settle(step, asks, outcome)
    for ask in asks:
        _forget(step, ask, f"{ask_text.text(replace(ask, number=0))}\n\n{outcome}")


def _forget(step: Step, ask: Ask, note: str) -> None:
    del step.state.asks[ask.asked.id]
    step.effects.append(HistoryAdded("note", note))
