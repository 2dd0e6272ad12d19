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
from gateway.sessions.machine.state import SessionState, phase, typing, work_id
from gateway.sessions.machine.step import Step
from gateway.store.sessions import ListedSession


@dataclass(frozen=True, slots=True)
class Choice:
    label: str
    choice: str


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


@dataclass(frozen=True, slots=True)
class TurnText:
    draft: str  #: The end of the text that the agent is writing.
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
        )
        for key, task in state.tasks.items()
    )
    return SessionView(
        id=record.id,
        address=record.address,
        agent=record.agent,
        workspace=step.policy.workspace,
        permissions=step.permissions,
        state=phase(state),
        typing=typing(state),
        pid=state.process.pid if state.process else None,
        background=tasks,
        restart_pending=settings.outdated(step),
        requester=state.requester,
        last_message=state.last_platform_id,
        project=step.policy.project,
        confined=step.policy.confine is not None,
        machine=record.machine,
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
    )


def details(step: Step) -> SessionDetails:
    state = step.state
    return SessionDetails(
        capabilities=step.policy.capabilities,
        auto_mode=step.policy.auto_mode,
        model=step.model,
        models=state.models,
        process_permissions=state.process.permissions if state.process else None,
        process_confined=state.process.sandbox_grants is not None if state.process else None,
        busy_since=state.busy_since,
        messages=tuple(
            MessageView(key=m.key, excerpt=m.excerpt, sender=m.sender, stage=m.stage)
            for m in state.messages
        ),
        effort=step.record.effort,
        status=state.status,
        commands=step.policy.known_commands.union(state.commands),
        skills=skills.by_menu_name(step),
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
            choices=[Choice(*choice) for row in ask_text.choices(step, [ask]) for choice in row],
            project=step.policy.project,
            agent=ask.asked.agent,
            always="; ".join(rule.covers for rule in saved_rules.offered(step, [ask])) or None,
            shortened=bool(ask.asked.full_detail),
        )
        for ask in step.state.asks.values()
    ]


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
    state, turn = step.state, step.state.turn
    if not (step.current and (name := work_id(state))):
        return None
    tasks = state.awaited_tasks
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
        text=(turn.draft or turn.last_text or turn.remark).strip() if turn else "",
        streaming=bool(turn and turn.draft),
        todos=turn.todos if turn else (),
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
