"""The operations as routes, and the part of them that a limited key gets."""

from functools import partial
from sqlite3 import Connection
from typing import Any

from gateway.app.core import Core
from gateway.app.status import listed_session
from gateway.builtin.session_operations import ASKER, Listing, runner_of
from gateway.config.model import API_CHANNEL
from gateway.contract.extension import NotFound, Operation
from gateway.contract.messages import Sender
from gateway.store import sessions
from gateway.store.sessions import Listed, Session
from gateway.web.auth import Caller
from gateway.web.routes import API, Call, Route

# A limited key gets these and no others, so a new operation is the admin's until it is listed.
_ON_ONE_SESSION = {
    "sessions.get",
    "sessions.history",
    "sessions.stop",
    "sessions.delete",
    "approvals.answer",
    "tasks.stop",
}
_LISTS_BY_SESSION = {"approvals.list", "tasks.list"}
_FOR_LIMITED_KEYS = {"sessions.list", *_ON_ONE_SESSION, *_LISTS_BY_SESSION}


class Operations:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._made_from: object = None
        self._routes: list[Route] = []

    def routes(self) -> list[Route]:
        operations = self._core.extensions.operations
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
        work = operation.run(params) if caller.admin else self._limited(operation, caller, params)
        return await (work if call.request.method == "GET" else call.see_through(work))

    async def _limited(self, operation: Operation[Any], caller: Caller, params: Any) -> Any:
        core = self._core
        if operation.name in _ON_ONE_SESSION:
            if not _sees(caller, (await runner_of(core, params.session)).session):
                raise NotFound(f"There is no session {params.session}.")
            ASKER.set(Sender(f"key:{caller.key_name}", f"the key {caller.key_name}"))
            return await operation.run(params)
        if operation.name in _LISTS_BY_SESSION:
            entries = await operation.run(params)
            own = {r.id for r in core.registry.active() if _sees(caller, r.session)}
            return [entry for entry in entries if entry["session"] in own]
        return [listed_session(core, e) for e in await core.db.read(_listing, caller, params)]


def _sees(caller: Caller, session: Session) -> bool:
    return session.channel == API_CHANNEL and session.agent in caller.agents


def _listing(db: Connection, caller: Caller, params: Listing) -> list[Listed]:
    return sessions.listing(
        db, channel=API_CHANNEL, agents=caller.agents, archived=params.archived, limit=params.limit
    )
