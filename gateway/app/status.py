"""The gateway's state as JSON data. Fields are only ever added."""

import os
import time
from typing import Any

from gateway.app.core import Core
from gateway.base.version import version
from gateway.sessions.machine import ask_cards
from gateway.sessions.session import Runner
from gateway.store import inbox, outbox, sessions
from gateway.store.sessions import Listed

_STOPPED_SHOWN = 200


async def status(core: Core) -> dict[str, Any]:
    context, host = core.context, core.context.host.info
    active = sorted(core.registry.active(), key=lambda runner: not runner.current)
    listed = await core.db.read(sessions.listing, only_current=True, limit=_STOPPED_SHOWN)
    shown = {runner.id for runner in active}
    channels = [
        {"name": link.name, "healthy": link.healthy, "problem": link.problem}
        for link in core.channels.configured()
    ]
    channels += [
        {"name": n, "healthy": False, "problem": p} for n, p in core.channels.broken.items()
    ]
    return {
        "pid": os.getpid(),
        "host_pid": host.pid if host else None,
        "version": version(),
        "started_at": core.started_at,
        "now": time.time(),
        "config": str(context.config.path),
        "config_error": core.config_error,
        "store_error": core.db.trouble,
        "host_error": core.keeper.problem,
        "host_replacement_pending": core.keeper.outdated,
        "plugin_errors": {n: p.error for n, p in context.plugins.installed.items() if p.error},
        "channels": channels,
        "sessions": [live_session(runner) for runner in active]
        + [stored_session(entry) for entry in listed if entry.session.id not in shown],
        "inbox": await core.db.read(inbox.depth),
        "outbox": await core.db.read(outbox.counts),
    }


def listed_session(core: Core, entry: Listed) -> dict[str, Any]:
    runner = core.registry.loaded.get(entry.session.id)
    return live_session(runner) if runner else stored_session(entry)


def stored_session(entry: Listed) -> dict[str, Any]:
    session = entry.session
    return {
        "id": session.id,
        "channel": session.channel,
        "chat": session.chat,
        "agent": session.agent,
        "title": session.title,
        "state": "stopped",
        "pid": None,
        "background": [],
        "restart_pending": False,
        "queued": 0,
        "current": entry.current,
        "pinned": session.pinned_at is not None,
        "archived": session.archived_at is not None,
        "unread": entry.unread,
        "used_at": entry.used_at,
    }


def live_session(runner: Runner) -> dict[str, Any]:
    view, state = runner.view, runner.state
    used_at = state.used_at or runner.session.created_at
    return stored_session(Listed(runner.session, runner.current, state.unread, used_at)) | {
        "state": view.state,
        "pid": view.pid,
        "background": [
            {
                "id": task.id,
                "description": task.description,
                "kind": task.kind,
                "note": task.note,
                "started_at": task.started_at,
                "grace_ends_at": task.grace_ends_at,
                "expired": task.expired,
            }
            for task in view.background
        ],
        "restart_pending": view.restart_pending,
        "queued": len(state.held),
    }


def approvals(runner: Runner) -> list[dict[str, Any]]:
    return [
        {
            "session": runner.id,
            "approval": ask.token,
            "kind": ask.asked.kind,
            "title": question.text if (question := ask_cards.question(ask)) else ask.asked.title,
            "detail": ask.asked.detail,
            "scope": ask.asked.scope,
            "asked_at": ask.asked_at,
            "choices": [
                {"label": button.label, "choice": button.data.rpartition(" ")[2]}
                for row in ask_cards.buttons(ask, runner.id)
                for button in row
            ],
        }
        for ask in runner.state.asks.values()
    ]
