"""The operations as routes, and the part of them that a limited key gets."""

from functools import partial
from sqlite3 import Connection
from typing import Any

from gateway.builtin.operations.session_json import session_json
from gateway.builtin.operations.sessions import ACTOR, Listing
from gateway.config.model import ADMINS_CHAT, API_CHANNEL
from gateway.contract.extension import Operation
from gateway.plugins.extensions import Extensions
from gateway.sessions.manager import SessionManager
from gateway.store import sessions
from gateway.store.database import Database
from gateway.store.sessions import ListedSession
from gateway.web.auth import Caller
from gateway.web.routes import API, Call, Route

# A limited key gets these and no others, so a new operation is the admin's until it is listed.
_ON_ONE_SESSION = {
    "sessions.get",
    "sessions.history",
    "sessions.diff",
    "turns.list",
    "sessions.stop",
    "sessions.delete",
    "approvals.get",
    "approvals.answer",
    "tasks.stop",
}
_LISTS_BY_SESSION = {"approvals.list", "tasks.list"}
_FOR_LIMITED_KEYS = {"sessions.list", *_ON_ONE_SESSION, *_LISTS_BY_SESSION}


class Operations:
    def __init__(self, db: Database, extensions: Extensions, manager: SessionManager) -> None:
        self._db, self._extensions, self._sessions = db, extensions, manager
        self._made_from: object = None
        self._routes: list[Route] = []

    def routes(self) -> list[Route]:
        operations = self._extensions.operations
        if operations is not self._made_from:
            self._made_from = operations
            self._routes = [
                Route(
                    name=operation.name,
                    description=operation.description,
                    method=operation.route[0],
                    path=API + operation.route[1],
                    params=operation.params,
                    handle=partial(self._handle, operation),
                    admin_only=operation.name not in _FOR_LIMITED_KEYS,
                )
                for operation in operations.values()
                if operation.route
            ]
        return self._routes

    async def _handle(self, operation: Operation[Any], call: Call, params: Any) -> object:
        caller = call.caller
        ACTOR.set(caller.sender)
        work = operation.run(params) if caller.admin else self._limited(operation, caller, params)
        return await (work if call.request.method == "GET" else call.shielded(work))

    async def _limited(self, operation: Operation[Any], caller: Caller, params: Any) -> Any:
        if operation.name in _ON_ONE_SESSION:
            await caller.session(self._sessions, params.session)
            return await operation.run(params)
        if operation.name in _LISTS_BY_SESSION:
            entries = await operation.run(params)
            views = (session.view for session in self._sessions.active())
            own = {view.id for view in views if caller.sees(view.address, view.agent)}
            return [entry for entry in entries if entry["session"] in own]
        listed = await self._db.read(_listing, caller, params)
        return [session_json(self._sessions.summary(entry), self._sessions) for entry in listed]


def _listing(db: Connection, caller: Caller, params: Listing) -> list[ListedSession]:
    listed = sessions.listing(
        db,
        channel=API_CHANNEL,
        agents=caller.agents,
        chat_without=ADMINS_CHAT,
        archived=params.archived,
        limit=params.limit,
    )
    return [each for each in listed if caller.sees(each.record.address, each.record.agent)]
