"""Approvals, questions and plans, from being asked to being closed exactly once."""

import hashlib
from collections.abc import Callable

from gateway.base.markdown import escape, shorten
from gateway.base.wording import format_duration
from gateway.contract.agent_events import Asked, AskWithdrawn
from gateway.contract.agent_requests import Answer, Decision
from gateway.contract.extension import NotFound, UserError
from gateway.contract.messages import Sender
from gateway.sessions.events import Settled
from gateway.sessions.machine import ask_text
from gateway.sessions.machine.state import Ask
from gateway.sessions.machine.step import HistoryAdded, Step

_DECISIONS_KEPT = 50
_DECISIONS: dict[str, tuple[Decision, str]] = {
    "allow": ("allow", "✅ Allowed"),
    "allow-session": ("allow-session", "✅ Allowed for this session"),
    "allow-edits": ("allow", "✅ Approved with its edits"),
    "deny": ("deny", "🚫 Denied"),
}


def opened(step: Step, asked: Asked, from_gateway: bool = False) -> None:
    state = step.state
    if asked.id in state.asks or (from_gateway and asked.id in state.tool_decisions):
        return
    # It is not known which task a sub-agent's request comes from. If that matters, admins decide.
    behind = [task.requester for task in state.tasks.values()] if asked.background else []
    people = {person.id if person else None for person in behind or [state.requester]}
    requester = people.pop() if len(people) == 1 else None
    ask = Ask(
        asked=asked, token="", asked_at=step.now, requester=requester, from_gateway=from_gateway
    )
    state.asks[asked.id] = ask
    if asked.kind == "plan" and asked.detail.strip():
        step.post(asked.detail, silent=True)
        step.effects.append(HistoryAdded("assistant", asked.detail))
    _show(step, ask)


def pressed(step: Step, token: str, choice: str, by: Sender, admin: bool) -> str:
    """Take a press of one of an ask's buttons. Returns a word for the presser."""
    ask = _by_token(step, token)
    if not ask:
        raise UserError("This request has expired.")
    if not admin and by.id != ask.requester:
        raise UserError("Only the person who asked, or an admin, can answer this.")
    question = ask_text.question(ask)
    if question and choice.isdecimal() and int(choice) < len(question.options):
        if not question.several:
            _answer_question(step, ask, question.options[int(choice)], by)
            return "Answered"
        ask.picked = sorted(set(ask.picked) ^ {int(choice)})
        buttons = ask_text.buttons(ask, step.record.id)
        step.post(
            ask_text.with_instructions(ask, step.state.private),
            buttons=buttons,
            edits=_key(step, ask),
        )
        return ""
    if question and choice == "done":
        if not ask.picked:
            raise UserError("Choose at least one, or press Skip.")
        _answer_question(step, ask, ", ".join(question.options[i] for i in ask.picked), by)
        return "Answered"
    offered = {"deny"} if question else {"deny", "allow", ask.asked.scope and "allow-session"}
    if ask.asked.offers_edits:
        offered.add("allow-edits")
    if choice not in offered:
        raise UserError("That is not one of this request's choices.")
    decision, outcome = _DECISIONS[choice]
    if decision == "allow-session":
        step.state.grants += [rule for rule in ask.asked.rules if rule not in step.state.grants]
    edits = choice == "allow-edits"
    answer = Answer(ask.asked.id, decision, reason="The user declined.", accept_edits=edits)
    _decide(step, ask, answer, f"{outcome} by {escape(by.name)}")
    return outcome[2:]


def typed(step: Step, keys: list[str], text: str, by: Sender, admin: bool) -> bool:
    """Take a message as the answer to an open question or plan. Whether there was one."""
    for ask in step.state.asks.values():
        if ask.asked.kind != "approval" and (by.id == ask.requester or admin):
            if ask_text.question(ask):
                _answer_question(step, ask, text, by)
            else:
                answer = Answer(ask.asked.id, "deny", reason=text)
                _decide(step, ask, answer, f"✏️ {escape(by.name)} asked for changes")
                step.effects.append(HistoryAdded("user", text, by.name))
            step.effects.append(Settled(keys, "done", ""))
            return True
    return False


def answer_as_operator(
    step: Step, token: str, choice: str | None, text: str | None, by: Sender
) -> str:
    """Take either a button's `choice`, or a `text` in answer to a question or a plan."""
    ask = _by_token(step, token)
    if not ask:
        raise NotFound("This request has expired.")
    if choice is not None and text is None:
        return pressed(step, token, choice, by, True)
    if choice is not None or not (text and text.strip()):
        raise UserError("Give either a `choice` or a `text`.")
    if ask.asked.kind == "approval":
        raise UserError("Only a question or a plan can be answered in words. Give a `choice`.")
    if next(a for a in step.state.asks.values() if a.asked.kind != "approval") is not ask:
        raise UserError("Answer this session's earlier question first.")
    typed(step, [], text, Sender(ask.requester or by.id, by.name), True)
    return "Answered"


def withdraw_orphans(step: Step) -> None:
    """A call over HTTP ends with the gateway that served it, so nobody awaits its approval."""
    awaited = {f"tool:{call.call_id}" for call in step.state.tool_requests.values()}
    withdraw_where(
        step, lambda a: a.from_gateway and a.asked.id not in awaited, "The gateway restarted."
    )


def withdrawn(step: Step, event: AskWithdrawn) -> None:
    withdraw_where(step, lambda ask: ask.asked.id == event.id, "No longer needed.")


def withdraw_where(step: Step, which: Callable[[Ask], bool], why: str) -> None:
    for ask in [ask for ask in step.state.asks.values() if which(ask)]:
        _close(step, ask, f"Expired. {why}", allowed=False)


def deadline(step: Step, ask: Ask) -> float:
    timers = step.policy.timers
    reminder = min(timers.approval_reminder, timers.approval_timeout)
    return ask.asked_at + (timers.approval_timeout if ask.reminded else reminder)


def handle_overdue(step: Step) -> None:
    timeout = step.policy.timers.approval_timeout
    for ask in list(step.state.asks.values()):
        if ask.asked_at + timeout <= step.now:
            answer = Answer(ask.asked.id, "deny", reason="Nobody answered in time.", expired=True)
            _decide(step, ask, answer, "🚫 Denied: no answer in time")
            step.post(
                f"Nobody answered within {format_duration(timeout)}, so the request was denied."
            )
        elif deadline(step, ask) <= step.now:
            ask.reminded = True
            step.post(f"🔔 Still waiting for your answer: {escape(ask.asked.title)}")


def _by_token(step: Step, token: str) -> Ask | None:
    return next((ask for ask in step.state.asks.values() if ask.token == token), None)


def _key(step: Step, ask: Ask) -> str:
    return f"{step.record.id}:ask:{ask.token}"


def _show(step: Step, ask: Ask) -> None:
    name = f"{step.now}/{ask.asked.id}/{len(ask.answers)}"
    ask.token = hashlib.sha256(name.encode()).hexdigest()[:10]
    buttons = ask_text.buttons(ask, step.record.id)
    step.post(
        ask_text.with_instructions(ask, step.state.private), buttons=buttons, key=_key(step, ask)
    )
    step.mark_unread("question")


def _answer_question(step: Step, ask: Ask, answer: str, by: Sender) -> None:
    outcome = f"✅ {escape(by.name)}: {escape(shorten(answer, 200))}"
    answers = [*ask.answers, answer]
    if len(answers) == len(ask.asked.questions):
        step.requests.append(Answer(ask.asked.id, "allow", tuple(answers)))
        _close(step, ask, outcome, allowed=True)
    else:
        _close_message(step, ask, outcome)
        ask.answers, ask.picked = answers, []
        _show(step, ask)


def _decide(step: Step, ask: Ask, answer: Answer, outcome: str) -> None:
    if not ask.from_gateway:
        step.requests.append(answer)
    _close(step, ask, outcome, allowed=answer.decision != "deny")


def _close(step: Step, ask: Ask, outcome: str, *, allowed: bool) -> None:
    state = step.state
    _close_message(step, ask, outcome)
    del state.asks[ask.asked.id]
    if ask.from_gateway:
        state.tool_decisions = dict([*state.tool_decisions.items()][-_DECISIONS_KEPT:]) | {
            ask.asked.id: allowed
        }


def _close_message(step: Step, ask: Ask, outcome: str) -> None:
    text = f"{ask_text.text(ask)}\n\n{outcome}"
    step.post(text, edits=_key(step, ask))
    step.effects.append(HistoryAdded("note", text))
