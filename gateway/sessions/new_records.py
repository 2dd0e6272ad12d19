"""What a new session begins with: its agent, its folder, its settings and its conversation.

Where one takes after another, `config` is the one on the other's machine.
"""

import time
from dataclasses import replace
from pathlib import Path

from gateway.base.markdown import shorten
from gateway.base.wording import unknown_name
from gateway.config.model import Config
from gateway.contract.backend import Conversation, LaunchError
from gateway.contract.extension import UserError
from gateway.contract.settings import Permissions, is_looser
from gateway.contract.views import Address
from gateway.projects import naming
from gateway.projects.naming import Project
from gateway.sessions.launch import session_launch, session_project, workspace_folder
from gateway.sessions.placement import first_machine, may_begin
from gateway.store import sessions
from gateway.store.sessions import SessionRecord


def require_agent(config: Config, agent: str) -> None:
    if agent not in config.agents:
        raise UserError(f"{agent}: {unknown_name('agent', agent, config.agents)}")


def blank(config: Config, at: Address, chosen_agent: str | None = None) -> SessionRecord:
    now, agent = time.time(), chosen_agent or config.agent_of(at.channel)
    return SessionRecord(
        id=sessions.new_id(),
        channel=at.channel,
        chat=at.chat,
        agent=agent,
        machine=first_machine(config, agent),
        agent_chosen=bool(chosen_agent),
        created_at=now,
        updated_at=now,
    )


def in_folder(config: Config, record: SessionRecord, folder: Path) -> SessionRecord:
    is_default = folder == config.agents[record.agent].workspace
    return replace(record, workspace=None if is_default else str(folder))


def with_agent_of(config: Config, old: SessionRecord, at: Address) -> SessionRecord:
    """With another session's agent, and the machine, folder, model and effort that go with it."""
    new = replace(blank(config, at), model=old.model, effort=old.effort, machine=old.machine)
    return replace(new, agent=old.agent, agent_chosen=old.agent_chosen, workspace=old.workspace)


def for_thread(config: Config, parent: SessionRecord, at: Address) -> SessionRecord:
    folder = parent.workspace and naming.for_thread(config.state_dir, Path(parent.workspace), at)
    return replace(
        with_agent_of(config, parent, at),
        permissions=parent.permissions,
        workspace=str(folder) if folder else None,
    )


def forked(config: Config, parent: SessionRecord) -> SessionRecord:
    return replace(
        with_agent_of(config, parent, parent.address),
        permissions=parent.permissions,
        backend=parent.backend,
        home=parent.home,
        title=shorten(f"Fork of {parent.title}", 60),
        parent=parent.id,
        forked_from=parent.resume_id or parent.forked_from,
    )


def handed_off(config: Config, old: SessionRecord, agent: str, mode: Permissions) -> SessionRecord:
    """`mode` is the old session's, which the new one keeps if its agent's own is looser."""
    record = replace(blank(config, old.address, agent), title=old.title, parent=old.id)
    if is_looser(config.agents[agent].permissions, mode):
        record = replace(record, permissions=mode)
    if not may_begin(config, beside := replace(record, machine=old.machine)):
        return record
    require_project(config, agent, session_project(config, old))
    return in_folder(config, beside, workspace_folder(config, old))


def require_project(config: Config, agent: str, project: Project) -> None:
    """A sandbox opens its folder to the agent, so for a confined one the config must lead there."""
    settings, its = config.agents[agent], naming.project_of(config, agent, project.folder)
    if settings.confine and not (its.found or its in naming.configured(settings)):
        raise UserError(f"The agent {agent} is confined, and {project.name} is not its project.")


def adopted(config: Config, like: SessionRecord, conversation: Conversation) -> SessionRecord:
    try:
        backend, launch = session_launch(config, like)
    except LaunchError as error:
        raise UserError(str(error)) from None
    return replace(
        with_agent_of(config, like, like.address),
        backend=backend.name,
        home=backend.home(launch),
        resume_id=conversation.resume_id,
        title=shorten(conversation.title, 60),
    )
