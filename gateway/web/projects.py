"""Listing the projects, and starting a session in one."""

import asyncio
from dataclasses import dataclass

from pydantic import Field

from gateway.base.markdown import escape
from gateway.base.tasks import describe
from gateway.builtin.operations.session_json import session_json
from gateway.builtin.projects.project_command import WHY_CONFIRM
from gateway.config.model import ADMINS_CHAT, API_CHANNEL, LiveConfig, api_chat
from gateway.contract.extension import NoParams, NotFound, Params, UserError
from gateway.contract.sessions import SessionOrigin
from gateway.contract.views import Address
from gateway.hosts.client import HostError
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.projects.naming import Project
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.web.responses import not_found
from gateway.web.routes import API, IDEMPOTENT, Call, Route


class Start(Params):
    agent: str | None = Field(None, description="By default the first in the config.")
    project: str | None = Field(None, description="By default the agent's workspace.")
    machine: str | None = Field(None, description="Needed with `project`, if there are several.")
    worktree: bool = Field(False, description="Work in a fresh worktree of the project.")
    confirm: bool = Field(False, description="Confirm the project, if nobody has.")
    chat: str | None = Field(
        None, description="CHANNEL:CHAT, which is put on the session. By default it has none."
    )


@dataclass(frozen=True)
class _Site:
    """Where an agent can work."""

    agent: str
    machine: Machine

    async def projects(self) -> list[Project]:
        try:
            if self.machine.status != "connected":
                raise ConnectionError(f"the machine {self.machine.name} is out of reach")
            return await self.machine.catalog.projects(self.agent)
        except (OSError, HostError) as error:
            raise UserError(f"The projects cannot be read: {describe(error)}.") from None

    async def is_confirmed(self, project: Project) -> bool:
        return await self.machine.catalog.is_confirmed(self.agent, project)


class Projects:
    def __init__(self, config: LiveConfig, machines: Machines, sessions: SessionManager) -> None:
        self._config, self._machines, self._sessions = config, machines, sessions
        self.routes = [
            Route(
                name="projects.list",
                description="For each agent and machine, the projects that a session can have",
                method="GET",
                path=f"{API}/projects",
                params=NoParams,
                handle=self._list,
            ),
            Route(
                name="sessions.start",
                description="Start a session",
                method="POST",
                path=f"{API}/sessions",
                params=Start,
                handle=lambda call, params: call.shielded(self._start(call, params)),
                headers=IDEMPOTENT,
            ),
        ]

    def _sites(self, agent: str) -> list[_Site]:
        return [_Site(agent, machine) for machine in self._machines.for_agent(agent)]

    async def _list(self, _: Call, __: NoParams) -> object:
        sites = [site for agent in self._config.current.agents for site in self._sites(agent)]
        return await asyncio.gather(*map(_listed, sites))

    async def _start(self, call: Call, params: Start) -> object:
        agents, key = self._config.current.agents, call.id()
        agent = params.agent or next(iter(agents))
        if agent not in agents:
            raise not_found("agent", agent, agents)
        own_chat = api_chat(agent, ADMINS_CHAT + key[:10])
        at = await self._chat(params.chat) if params.chat else own_chat
        origin = SessionOrigin(key=f"{API_CHANNEL}:{key}", cause=call.caller.sender.name)
        if params.project or params.machine or params.worktree:
            site = self._site(agent, params.machine)
            project = await _confirmed(site, params, call.caller.sender.name)
            folder = project.folder
            if params.worktree:
                folder = (await site.machine.worktrees.fresh(agent, project, key)).folder
            session = await self._sessions.start(
                at, origin, agent=agent, workspace=folder, machine=site.machine.name
            )
        else:
            session = await self._sessions.start(at, origin, agent=agent)
        await _announce(session, call.caller.sender.name)
        return session_json(session.summary, self._sessions)

    async def _chat(self, name: str) -> Address:
        """Only a chat that has had a session, so that a mistyped one is not written to."""
        channel, _, chat = name.partition(":")
        at = Address(channel, chat)
        if channel == API_CHANNEL or not await self._sessions.listing(at, limit=1):
            raise NotFound(f"{name[:80]!r} is no chat in which somebody has written to the bot.")
        return at

    def _site(self, agent: str, machine: str | None) -> _Site:
        sites = self._sites(agent)
        if len(chosen := [site for site in sites if machine in (None, site.machine.name)]) != 1:
            names = ", ".join(site.machine.name or "the gateway's own" for site in sites)
            raise UserError(f"machine: {agent} runs on {names or 'none'}.")
        return chosen[0]


async def _listed(site: _Site) -> object:
    projects, error = [], None
    try:
        projects = [
            {"name": p.name, "folder": str(p.folder), "confirmed": await site.is_confirmed(p)}
            for p in await site.projects()
        ]
    except (UserError, OSError) as problem:  # One machine's trouble spares the others' projects.
        error = str(problem)
    return {"agent": site.agent, "machine": site.machine.name, "projects": projects, "error": error}


async def _confirmed(site: _Site, params: Start, by: str) -> Project:
    projects = {project.name: project for project in await site.projects()}
    name = params.project or next(iter(projects))
    if not (project := projects.get(name)):
        raise not_found("project", name, projects)
    if not await site.is_confirmed(project):
        if not params.confirm:
            raise UserError(f"{name} has not been confirmed, which `confirm` does. {WHY_CONFIRM}")
        await site.machine.catalog.confirm(site.agent, project, by)
    return project


async def _announce(session: Session, by: str) -> None:
    text = f"🆕 New session in **{escape(session.view.project)}**, begun by {escape(by)}."
    await session.post(f"{text} /sessions leads back.", silent=True, key=f"{session.id}:begun")
