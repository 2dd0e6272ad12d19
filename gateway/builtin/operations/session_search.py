"""The operation that finds any session, however old."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from gateway.builtin.operations.session_json import session_json
from gateway.config.model import LiveConfig
from gateway.contract.extension import Extension, Operation, Params
from gateway.contract.views import State
from gateway.machines.machine import OWN_MACHINE
from gateway.projects.naming import project_of
from gateway.sessions.launch import folder_of
from gateway.sessions.manager import SessionManager
from gateway.store import session_search
from gateway.store.database import Database
from gateway.store.session_search import Candidate, Place

#: Sessions in these states come first, in this order.
_AT_WORK = ("asking", "unreachable", "working", "waiting")


class Find(Params):
    query: str = Field("", max_length=1000, description="Words of its title, or of one message.")
    project: str | None = None
    person: str | None = Field(None, description="The name of whoever began it.")
    machine: str | None = Field(None, description=f"“{OWN_MACHINE}” is the gateway's own.")
    state: State | Literal["archived"] | None = None
    limit: Annotated[int, Field(ge=1, le=200)] = 50
    offset: Annotated[int, Field(ge=0)] = 0


class SessionSearch(Extension):
    def __init__(self, config: LiveConfig, db: Database, sessions: SessionManager) -> None:
        self._config, self._db, self._sessions = config, db, sessions
        self.operations = [
            Operation(
                "sessions.find", "Find sessions", Find, self.find, ("GET", "/sessions/search")
            )
        ]

    async def find(self, params: Find) -> object:
        every = await self._db.read(session_search.candidates, params.query)
        projects = {place: self._project(place) for place in {each.place for each in every}}
        states = {session.id: session.view.state for session in self._sessions.active()}
        found = await asyncio.to_thread(_chosen, every, params, projects, states)
        page = found[params.offset : params.offset + params.limit]
        return {
            "sessions": [
                {**session_json(self._sessions.summary(listed), self._sessions), "excerpt": excerpt}
                for listed, excerpt in await self._db.read(
                    session_search.details, page, params.query
                )
            ],
            "total": len(found),
            "projects": _distinct(projects.values()),
            "people": _distinct(each.person for each in every),
            "machines": _distinct(map(_machine, projects)),
        }

    def _project(self, place: Place) -> str:
        config = self._config.on(place.machine).current
        return project_of(config, place.agent, folder_of(config, place.agent, place.workspace)).name


def _chosen(
    every: Sequence[Candidate],
    params: Find,
    projects: Mapping[Place, str],
    states: Mapping[str, State],
) -> list[Candidate]:
    def state(session: Candidate) -> str:
        return "archived" if session.archived else states.get(session.id, "stopped")

    def is_wanted(session: Candidate) -> bool:
        return (
            session.matches
            and params.project in (None, projects[session.place])
            and params.person in (None, session.person)
            and params.machine in (None, _machine(session.place))
            and params.state in (None, state(session))
        )

    def rank(session: Candidate) -> int:
        at_work = state(session) in _AT_WORK
        return _AT_WORK.index(state(session)) if at_work else len(_AT_WORK) + session.archived

    return sorted(filter(is_wanted, every), key=rank)


def _machine(place: Place) -> str:
    return OWN_MACHINE if place.machine is None else place.machine


def _distinct(names: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, names)), key=str.casefold)
