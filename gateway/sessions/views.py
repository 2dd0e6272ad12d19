"""The machine's state as the rest of the gateway may see it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.base.redaction import Redactor
from gateway.contract.extension import NotFound
from gateway.contract.views import (
    MessageView,
    SessionDetails,
    SessionSummary,
    SessionView,
    State,
    TaskView,
)
from gateway.outbox.progress_text import Work
from gateway.sessions.machine import ask_text, background, cards, saved_rules, settings, skills
from gateway.sessions.machine.state import Ask, SessionState, phase, typing, work_id
from gateway.sessions.machine.step import Step
from gateway.sessions.machine.turns import DRAFT_KEPT
from gateway.store.sessions import ListedSession


@dataclass(frozen=True, slots=True)
class Choice:
    label: str
    choice: str
    description: str = ""  #: Of a question's option.


@dataclass(frozen=True, slots=True)
class QuestionView:
    number: int  #: From 1.
    count: int
    several: bool  #: Each option is ticked or unticked by its choice, until "done".
    picked: list[str]  #: The choices that are ticked.
    more_options: list[str]  #: Those past the last choice, which can only be typed.


@dataclass(frozen=True, slots=True, kw_only=True)
class AskView:
    """An open approval, question or plan. The names of the fields are keys of the HTTP API."""

    session: str
    approval: str  #: The ask's token.
    kind: Literal["approval", "question", "plan"]
    title: str
    detail: str
    scope: str | None
    asked_at: float
    choices: list[Choice]
    project: str
    agent: str  #: The sub-agent that asks, if that is known.
    always: str | None  #: What "Always allow" would cover; None if it is not on offer.
    shortened: bool  #: `detail` is not all of it.
    requester: str | None  #: The name of the person whom the agent works for.
    question: QuestionView | None


@dataclass(frozen=True, slots=True)
class TurnText:
    draft: str  #: The text that the agent is writing.
    cut: bool  #: The draft has grown so long that its beginning is gone.
    last_text: str  #: The latest text that it has finished.


def view(step: Step, redact: Redactor) -> SessionView:
    record, state = step.record, step.state
    tasks = tuple(
        TaskView(
            id=key,
            kind=task.kind,
            description=redact(task.description),
            note=redact(task.note),
            started_at=task.started_at,
            grace_ends_at=background.grace_ends(task, step.policy.timers),
            expired=task.expired,
            child=key in state.children,
            paused=task.paused_since is not None,
        )
        for key, task in (state.tasks | state.children).items()
    )
    return SessionView(
        id=record.id,
        address=record.address,
        agent=record.agent,
        workspace=step.policy.workspace,
        permissions=step.permissions,
        state=phase(state),
        typing=typing(state) and not step.muted,
        pid=state.process.pid if state.process else None,
        background=tasks,
        restart_pending=settings.outdated(step),
        requester=state.requester,
        last_message=state.last_platform_id,
        project=step.policy.project,
        confined=step.policy.confine is not None,
        machine=record.machine,
        child_of=record.child_of,
    )


def summary(
    listed: ListedSession, project: str, workspace: Path, state: State, *, in_terminal: bool
) -> SessionSummary:
    record = listed.record
    return SessionSummary(
        id=record.id,
        address=record.address,
        agent=record.agent,
        title=record.title,
        state=state,
        owner=record.owner,
        current=listed.current,
        pinned=record.pinned_at is not None,
        archived=record.archived_at is not None,
        unread=listed.unread,
        used_at=listed.used_at,
        project=project,
        workspace=workspace,
        in_terminal=in_terminal,
        machine=record.machine,
        person=record.person,
        origin=record.request,
        child_of=record.child_of,
    )


def details(step: Step) -> SessionDetails:
    state = step.state
    process = state.process if state.process and not state.process.early else None
    return SessionDetails(
        capabilities=step.policy.capabilities,
        auto_mode=step.policy.auto_mode,
        model=step.model,
        models=state.models,
        process_permissions=process.permissions if process else None,
        process_confined=process.sandbox_grants is not None if process else None,
        busy_since=state.busy_since,
        messages=tuple(
            MessageView(key=m.key, excerpt=m.excerpt, sender=m.sender, stage=m.stage)
            for m in state.messages
        ),
        effort=step.record.effort,
        status=state.status,
        commands=step.policy.known_commands.union(state.commands),
        skills=skills.by_menu_name(step),
        steps=state.turn.tools_run if state.turn else 0,
    )


def asks(step: Step) -> list[AskView]:
    return [
        AskView(
            session=step.record.id,
            approval=ask.token,
            kind=ask.asked.kind,
            title=question.text if (question := ask_text.question(ask)) else ask.asked.title,
            detail=ask.asked.detail,
            scope=ask.asked.scope,
            asked_at=ask.asked_at,
            choices=_choices(step, ask),
            project=step.policy.project,
            agent=ask.asked.agent,
            always="; ".join(rule.covers for rule in saved_rules.offered(step, [ask])) or None,
            shortened=bool(ask.asked.full_detail),
            requester=_requester(step.state, ask),
            question=_question(ask),
        )
        for ask in step.state.asks.values()
    ]


def _choices(step: Step, ask: Ask) -> list[Choice]:
    question = ask_text.question(ask)
    details = {str(n): detail for n, detail in enumerate(question.details if question else ())}
    rows = ask_text.choices(step, [ask])
    return [Choice(label, word, details.get(word, "")) for row in rows for label, word in row]


def _requester(state: SessionState, ask: Ask) -> str | None:
    people = (state.requester, *(task.requester for task in state.tasks.values()))
    return next((person.name for person in people if person and person.id == ask.requester), None)


def _question(ask: Ask) -> QuestionView | None:
    if not (question := ask_text.question(ask)):
        return None
    return QuestionView(
        number=len(ask.answers) + 1,
        count=len(ask.asked.questions),
        several=question.several,
        picked=list(map(str, ask.picked)),
        more_options=list(question.options[ask_text.MAX_OPTIONS :]),
    )


def turn_text(state: SessionState) -> TurnText | None:
    if not (turn := state.turn):
        return None
    start = turn.draft_start if turn.draft else ""
    return TurnText(start + turn.draft, len(start) >= DRAFT_KEPT, turn.last_text)


def whole_request(state: SessionState, token: str) -> str:
    """All of an open ask, or of each one on a card."""
    if not (named := cards.named(state, token)):
        raise NotFound(cards.EXPIRED)
    return "\n\n".join(
        (f"{ask.number}. {ask.asked.title}\n" if len(named) > 1 else "")
        + (ask.asked.full_detail or ask.asked.detail)
        for ask in named
    )


def work(step: Step) -> Work | None:
    """What the chat's progress message is to show, if anything."""
    state, turn, stopping = step.state, step.state.turn, step.state.interruption
    if not (step.current and (name := work_id(state))):
        return None
    tasks = [*state.awaited_tasks, *state.awaited_children]
    return Work(
        id=name,
        to=step.record.address,
        since=state.busy_since or min(task.started_at for task in tasks),
        busy=bool(state.busy_since),
        asking=bool(state.asks),
        activity=_activity(state),
        tools_run=turn.tools_run if turn else 0,
        retry=turn.retry if turn else "",
        tools=tuple(
            (u.name, u.summary) for u in state.tools.values() if u.name and not u.closes_at
        ),
        tasks=tuple((task.description, task.note) for task in tasks),
        children=tuple((key, t.description) for key, t in state.children.items() if not t.expired),
        text=(turn.draft or turn.last_text or turn.remark).strip() if turn else "",
        streaming=bool(turn and turn.draft),
        todos=turn.todos if turn else (),
        draft=turn.draft_start + turn.draft if turn and turn.draft and not stopping else "",
        said=(turn.last_text or turn.remark).strip() if turn else "",
    )


def receipts_due(state: SessionState) -> set[str]:
    """The stretches of work that are over, and whose progress messages are to become receipts."""
    return {log.work_id for log in state.ended_turns if log.work_id and log.awaits_receipt}


def _activity(state: SessionState) -> str:
    if state.interruption:
        return "Stopping"
    if not state.process:
        return "Starting"
    return "Thinking" if state.turn and state.turn.thinking else "Working"
