"""A session as JSON data. Keys are only ever added."""

from dataclasses import asdict
from typing import TypedDict, cast

from gateway.contract.agent_events import TaskKind
from gateway.contract.views import SessionSummary, State
from gateway.sessions.manager import SessionManager


class TaskJson(TypedDict):
    id: str
    description: str
    kind: TaskKind
    note: str
    started_at: float
    grace_ends_at: float
    expired: bool
    child: bool
    paused: bool


class SessionJson(TypedDict):
    id: str
    channel: str
    chat: str
    agent: str
    title: str
    state: State
    pid: int | None
    background: list[TaskJson]
    restart_pending: bool
    queued: int
    current: bool
    pinned: bool
    archived: bool
    unread: str | None
    used_at: float
    workspace: str
    project: str
    machine: str | None
    person: str | None
    child_of: str | None


def session_json(summary: SessionSummary, sessions: SessionManager) -> SessionJson:
    session = sessions.loaded(summary.id)
    view = session and session.view
    return {
        "id": summary.id,
        "channel": summary.address.channel,
        "chat": summary.address.chat,
        "agent": summary.agent,
        "title": summary.title,
        "state": summary.state,
        "pid": view.pid if view else None,
        "background": [cast(TaskJson, asdict(task)) for task in view.background] if view else [],
        "restart_pending": bool(view and view.restart_pending),
        "queued": len(session.details.held) if session else 0,
        "current": summary.current,
        "pinned": summary.pinned,
        "archived": summary.archived,
        "unread": summary.unread,
        "used_at": summary.used_at,
        "workspace": str(summary.workspace),
        "project": summary.project,
        "machine": summary.machine,
        "person": summary.person,
        "child_of": summary.child_of,
    }
