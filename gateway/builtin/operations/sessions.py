"""Operations on sessions, their approvals and their background tasks."""

import time
from contextvars import ContextVar
from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from gateway.base.redaction import Redactor
from gateway.builtin.operations.session_json import session_json
from gateway.contract.backend import Capability
from gateway.contract.extension import (
    Extension,
    NoParams,
    NotFound,
    Operation,
    Params,
    RowId,
)
from gateway.contract.messages import Sender
from gateway.inbox.keys import ADMIN_KEY_ID
from gateway.sessions.manager import SessionManager
from gateway.store import history, journal
from gateway.store.database import Database

Count = Annotated[int, Field(ge=1, le=1000)]
OPERATOR = Sender("operator", "the operator")
#: Who calls the operation that is running: an HTTP key, or else the operator.
ACTOR = ContextVar("actor", default=OPERATOR)


class Listing(Params):
    archived: bool = False
    limit: Count = 100


class SessionParams(Params):
    session: str


class Page(SessionParams):
    limit: Count = 100
    before: RowId | None = Field(None, description="Only entries older than the one with this id.")


class Search(Params):
    query: str = Field(max_length=1000)
    limit: Count = 20


class TaskParams(SessionParams):
    task: str


class AskParams(SessionParams):
    approval: str


class Answer(AskParams):
    choice: str | None = Field(None, description="The `choice` of one of its `choices`.")
    text: str | None = Field(
        None, max_length=20_000, description="Instead, for a question or a plan: your own words."
    )


class Period(Params):
    hours: Annotated[int, Field(ge=1, le=24 * 366)] = 48


class SessionOperations(Extension):
    def __init__(self, db: Database, sessions: SessionManager, redact: Redactor) -> None:
        self._db, self._sessions, self._redact = db, sessions, redact
        one = "/sessions/{session}"
        self.operations = [
            Operation(
                "sessions.list", "List sessions", Listing, self.listing, ("GET", "/sessions")
            ),
            Operation("sessions.get", "One session", SessionParams, self.get, ("GET", one)),
            Operation(
                "sessions.history", "Its history", Page, self.page, ("GET", f"{one}/history")
            ),
            Operation(
                "sessions.stop", "End its turn", SessionParams, self.stop, ("POST", f"{one}/stop")
            ),
            Operation("sessions.delete", "Delete it", SessionParams, self.delete, ("DELETE", one)),
            Operation(
                "sessions.search", "Search history", Search, self.search, ("GET", "/history")
            ),
            Operation("sessions.journal", "The journal", Listing, self.journal),
            Operation("sessions.lend", "Free it for a terminal", SessionParams, self.lend),
            Operation(
                "sessions.release", "Stop waiting for survivors", SessionParams, self.release
            ),
            Operation(
                "approvals.list", "Open requests", NoParams, self.asks, ("GET", "/approvals")
            ),
            Operation(
                "approvals.get",
                "All of a request that is shown shortened",
                AskParams,
                self.whole_request,
                ("GET", f"{one}/approvals/{{approval}}"),
            ),
            Operation(
                "approvals.answer",
                "Answer a request",
                Answer,
                self.answer,
                ("POST", f"{one}/approvals/{{approval}}"),
            ),
            Operation("tasks.list", "Background tasks", NoParams, self.tasks, ("GET", "/tasks")),
            Operation(
                "tasks.stop",
                "Stop a background task",
                TaskParams,
                self.stop_task,
                ("POST", f"{one}/tasks/{{task}}/stop"),
            ),
            Operation("usage", "Usage by hour and agent", Period, self.usage, ("GET", "/usage")),
        ]

    async def listing(self, params: Listing) -> object:
        listed = await self._sessions.listing(archived=params.archived, limit=params.limit)
        return [session_json(summary, self._sessions) for summary in listed]

    async def get(self, params: SessionParams) -> object:
        session = await self._sessions.get(params.session)
        latest, text = await session.history(1), session.turn_text
        details = session.details
        return {
            **session_json(session.summary, self._sessions),
            "permissions": session.view.permissions,
            "model": details.model,
            "parent": session.record.parent,
            "draft": self._redact.unfinished(text.draft or text.last_text) if text else "",
            "busy": session.is_busy,
            "running": session.running_tools,
            "steers": session.can(Capability.STEER),
            "held": [message.excerpt for message in details.held],
            "last_entry": latest[0].id if latest else None,
            "usage": asdict(await session.usage()),
        }

    async def page(self, params: Page) -> object:
        session = await self._sessions.get(params.session)
        return [asdict(entry) for entry in await session.history(params.limit, params.before)]

    async def stop(self, params: SessionParams) -> object:
        return {"stopped": await (await self._sessions.get(params.session)).stop()}

    async def delete(self, params: SessionParams) -> object:
        await self._sessions.delete(params.session, ACTOR.get().name)
        return {"deleted": params.session}

    async def search(self, params: Search) -> object:
        hits = await self._sessions.search(params.query, limit=params.limit)
        return [asdict(hit) for hit in hits]

    async def journal(self, params: Listing) -> object:
        return [asdict(entry) for entry in await self._db.read(journal.latest, params.limit)]

    async def lend(self, params: SessionParams) -> object:
        session = await self._sessions.get(params.session)
        await session.lend()
        return asdict(session.record)

    async def release(self, params: SessionParams) -> object:
        await (await self._sessions.get(params.session)).process.ignore_survivors()
        return {"released": params.session}

    async def asks(self, _: NoParams) -> object:
        return [asdict(ask) for session in self._sessions.active() for ask in session.open_asks]

    async def whole_request(self, params: AskParams) -> object:
        session = await self._sessions.get(params.session)
        return {"text": session.whole_request(params.approval)}

    async def answer(self, params: Answer) -> object:
        session, by = await self._sessions.get(params.session), ACTOR.get()
        admin = by is OPERATOR or by.id == ADMIN_KEY_ID
        verdict = await session.answer_as_operator(
            params.approval, params.choice, params.text, by, admin=admin
        )
        return {"verdict": verdict}

    async def tasks(self, _: NoParams) -> object:
        views = [session.view for session in self._sessions.active()]
        return [asdict(task) | {"session": view.id} for view in views for task in view.background]

    async def stop_task(self, params: TaskParams) -> object:
        session = await self._sessions.get(params.session)
        if all(task.id != params.task for task in session.view.background):
            raise NotFound("That task has already ended.")
        return {"stopping": await session.stop_task(params.task)}

    async def usage(self, params: Period) -> object:
        return await self._db.read(history.usage_by_hour, time.time() - params.hours * 3600)
