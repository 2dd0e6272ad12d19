"""What a new child begins with: its machine, its folder and its ceiling. Or why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.base.wording import unknown_name
from gateway.config.model import ADMINS_CHAT, LiveConfig, api_chat
from gateway.contract.backend import Capability
from gateway.contract.children import ChildPreview, ChildSpec
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import within_reach
from gateway.contract.views import Address
from gateway.kit.previews import one_line
from gateway.machines.machines import Machines
from gateway.projects import naming
from gateway.projects.naming import Project
from gateway.sessions import new_records
from gateway.sessions.launch import session_project
from gateway.sessions.placement import Placement, may_begin
from gateway.sessions.rights import AGENT_IS_RESTRICTED, LESS_CONFINED, RightsSource
from gateway.sessions.session import Session
from gateway.store.ceiling import Ceiling
from gateway.store.sessions import NO_PARENT, SessionRecord


@dataclass(frozen=True, slots=True)
class _Draft:
    record: SessionRecord
    project: Project
    folder: Path  #: Where it works, or what its worktree takes after.


class ChildRecords:
    def __init__(
        self, config: LiveConfig, machines: Machines, placement: Placement, rights: RightsSource
    ) -> None:
        self._config, self._machines = config, machines
        self._placement, self._rights = placement, rights

    async def preview(self, parent: Session, spec: ChildSpec, by: Sender | None) -> ChildPreview:
        draft, config = await self._draft(parent, spec, by), self._config.current
        record, agent = draft.record, config.agents[spec.agent]
        permissions = record.ceiling.cap(self._rights.rights(record).limit)
        return ChildPreview(
            project=draft.project.name,
            permissions=within_reach(permissions, config.backend_of(spec.agent).auto_mode),
            confined=agent.confine is not None,
            machine=record.machine or agent.machine,
        )

    async def child(
        self, parent: Session, spec: ChildSpec, by: Sender | None, key: str
    ) -> SessionRecord:
        """The same `key` finds the same worktree."""
        draft = await self._draft(parent, spec, by)
        machine, folder = self._machines.of(draft.record.machine), draft.folder
        config = machine.config.current
        if spec.worktree:
            like = naming.worktree_of(config.state_dir, folder)
            opened = await machine.worktrees.fresh(spec.agent, draft.project, key, like=like)
            folder = opened.folder
        return new_records.in_folder(config, draft.record, folder)

    def alone(self, agent: str, name: str, tools: Sequence[str]) -> SessionRecord:
        record = self._blank(api_chat(agent, f"{ADMINS_CHAT}plugins"), agent, name)
        if not self._config.current.backend_of(agent).own_tools_optional:
            raise UserError(f"The agent {agent} cannot be run without tools of its own.")
        ceiling = Ceiling(only_tools=tuple(tools))
        return self._placement.place(replace(record, child_of=NO_PARENT, ceiling=ceiling))

    def _blank(self, at: Address, agent: str, name: str) -> SessionRecord:
        config = self._config.current
        new_records.require_agent(config, agent)
        record = new_records.blank(config, at, agent)
        return replace(record, title=one_line(name, limit=60) or "Untitled", title_by_user=True)

    async def _draft(self, parent: Session, spec: ChildSpec, by: Sender | None) -> _Draft:
        record = replace(
            self._blank(parent.record.address, spec.agent, spec.name),
            child_of=parent.id,
            ceiling=replace(parent.as_parent.directions.ceiling, read_only=spec.read_only),
            owner=by.id if by else None,
            person=by.name if by else None,
        )
        self._check_rights(record, by)
        beside = replace(record, machine=parent.record.machine)
        if may_begin(self._config.current, beside):
            draft = await self._beside(parent, beside, spec)
        else:
            draft = await self._elsewhere(self._placement.place(record), spec)
        here = parent.record.machine, self._project_of(parent.record).folder
        if parent.view.confined and (draft.record.machine, draft.project.folder) != here:
            raise UserError("A confined session's child must work in the same project and machine.")
        return draft

    def _check_rights(self, record: SessionRecord, by: Sender | None) -> None:
        rights, config = self._rights.rights(record), self._config.current
        if rights.bars(by):
            raise UserError(f"Whoever asks for this may not use the agent {record.agent}.")
        if not rights.may_use_agent(record.owner):
            raise UserError(AGENT_IS_RESTRICTED)
        if not record.ceiling.admits(config.agents[record.agent].confine):
            raise UserError(LESS_CONFINED)
        must_ask = record.ceiling.cap("bypass") != "bypass"
        if must_ask and Capability.APPROVALS not in config.backend_of(record.agent).capabilities:
            raise UserError(
                f"The agent {record.agent} never asks first, as this child would have to."
            )

    async def _beside(self, parent: Session, record: SessionRecord, spec: ChildSpec) -> _Draft:
        """On the parent's machine, the projects to choose from are the parent's."""
        project, folder = self._project_of(parent.record), parent.view.workspace
        if spec.project and (named := await self._named(parent.record, spec.project)) != project:
            project, folder = named, named.folder
        machine = self._machines.of(record.machine)
        config = machine.config.current
        new_records.require_project(config, record.agent, project)
        as_its_own = naming.project_of(config, record.agent, project.folder)
        await machine.catalog.require_confirmed(record.agent, as_its_own)
        return _Draft(record, project, folder)

    async def _elsewhere(self, record: SessionRecord, spec: ChildSpec) -> _Draft:
        in_reach = self._machines.of(record.machine).status == "connected"
        if (spec.project or spec.worktree) and not in_reach:
            raise UserError(f"The machine of {record.agent} is out of reach, and its projects too.")
        project = (
            await self._named(record, spec.project) if spec.project else self._project_of(record)
        )
        return _Draft(record, project, project.folder)

    async def _named(self, offered_to: SessionRecord, name: str) -> Project:
        catalog = self._machines.of(offered_to.machine).catalog
        projects = {project.name: project for project in await catalog.projects(offered_to.agent)}
        if name not in projects:
            raise UserError(f"{name}: {unknown_name('project', name, projects)}")
        await catalog.require_confirmed(offered_to.agent, projects[name])
        return projects[name]

    def _project_of(self, record: SessionRecord) -> Project:
        return session_project(self._config.on(record.machine).current, record)
