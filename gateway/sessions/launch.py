"""From the config and a session's own choices to a started process."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gateway.base.digests import digest
from gateway.base.proxies import exempting_loopback
from gateway.base.tasks import call_unblocking, describe
from gateway.config.launches import plain_launch
from gateway.config.machines import DEFAULT_WAIT
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import Backend, Capability, Codec, Launch, LaunchError, Spawn
from gateway.contract.extension import UserError
from gateway.contract.settings import Confinement, within_reach
from gateway.contract.views import SessionView
from gateway.hosts.client import Client, HostError
from gateway.hosts.workspace import Workspace
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.plugins.extensions import Extensions
from gateway.plugins.hooks import Hooks
from gateway.plugins.loader import Plugins
from gateway.projects.naming import Project, on_machine, project_of
from gateway.sandboxes import plan
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.sandbox import Sandbox
from gateway.sessions import attachments, placement, tool_gate
from gateway.sessions.ask_files import AskFiles
from gateway.sessions.policy import Policy
from gateway.sessions.terminal import OpenTerminal
from gateway.store.sessions import SessionRecord

log = logging.getLogger(__name__)

#: The keys of an agent's table whose change needs no new process, or is looked at separately.
_LIVE_KEYS = {"model", "permissions", "project_roots", "projects", "workspace"}


@dataclass(frozen=True, kw_only=True)
class Spawned:
    """A process that has started, and that no session has recorded yet."""

    launch_id: str
    pid: int
    backend: Backend
    launch: Launch
    fingerprint: str
    codec: Codec
    terminal: bool


def workspace_folder(config: Config, record: SessionRecord) -> Path:
    """Here and below, `config` is the one on the session's machine."""
    return folder_of(config, record.agent, record.workspace)


def folder_of(config: Config, agent: str, chosen: str | None) -> Path:
    if chosen or agent not in config.agents:
        return Path(chosen or config.state_dir / "no-workspace")
    return config.agents[agent].workspace


def session_project(config: Config, record: SessionRecord) -> Project:
    return project_of(config, record.agent, workspace_folder(config, record))


def attachments_folder(config: Config, record: SessionRecord) -> Path:
    if config.is_confined(record.agent):
        return plan.attachments(config, record.agent, workspace_folder(config, record)) / record.id
    return config.state_dir / "attachments" / record.id


def in_terminal(config: Config, session: str) -> bool:
    return OpenTerminal.of(config.state_dir, session) is not None


def session_launch(config: Config, record: SessionRecord) -> tuple[Backend, Launch]:
    """An agent with a session's own choices, resuming its conversation if it can."""
    backend, launch = plain_launch(config, record.agent)
    permissions = record.permissions or launch.agent.permissions
    chosen = {
        "workspace": workspace_folder(config, record),
        "model": record.model or launch.agent.model,
        "permissions": within_reach(record.ceiling.cap(permissions), backend.auto_mode),
        "allowed_tools": record.ceiling.allowed(launch.agent.allowed_tools),
    }
    own_tools = record.ceiling.only_tools is None
    if not (own_tools or backend.own_tools_optional):
        raise LaunchError("it cannot be run without tools of its own.")
    launch = replace(launch, agent=launch.agent.model_copy(update=chosen), own_tools=own_tools)
    same_agent = (record.backend, record.home) == (backend.name, backend.home(launch))
    if same_agent and Capability.RESUME in backend.capabilities:
        resume_id = record.resume_id or record.forked_from
        launch = replace(launch, resume_id=resume_id, fork=resume_id != record.resume_id)
    return backend, launch


def _machine_wait(config: Config, record: SessionRecord) -> float:
    """With no machine yet, the longest among those that it could have."""
    names = [record.machine] if record.machine else config.machines_of(record.agent)
    waits = [config.machines[name].wait for name in names if name in config.machines]
    return max(waits, default=DEFAULT_WAIT)


class Launcher:
    """Works out how a session's agent is to be started, and has the host start it."""

    def __init__(
        self,
        config: LiveConfig,
        machines: Machines,
        plugins: Plugins,
        extensions: Extensions,
        hooks: Hooks,
        relay: Callable[[str], AbstractAsyncContextManager[None]],
    ) -> None:
        """Within `relay`'s block, the gateway's tools can be reached on the machine so named."""
        self._config, self._machines, self._relay = config, machines, relay
        self._plugins, self._extensions, self._hooks = plugins, extensions, hooks
        self._unrecorded: set[str] = set()

    def machine(self, record: SessionRecord) -> Machine:
        return self._machines.of(record.machine)

    def _config_of(self, record: SessionRecord) -> Config:
        return self._config.on(record.machine).current

    def _hosts_of(self, record: SessionRecord) -> Hosts:
        return self.machine(record).hosts

    def workspace(self, record: SessionRecord) -> Workspace:
        folder = workspace_folder(self._config_of(record), record)
        return self._hosts_of(record).workspace(record.agent, folder)

    def attachments(self, record: SessionRecord) -> Workspace:
        """Where files for the session are put: here, so that none waits for another machine."""
        config = self._config.current
        elsewhere = config.state_dir / "attachments" / record.id
        folder = attachments_folder(config, record) if record.machine is None else elsewhere
        return self._machines.own.hosts.workspace(None, folder)

    def readable(self, record: SessionRecord) -> Workspace:
        """The gateway's way to where the agent finds those files. A sandbox can only read it."""
        folder = attachments_folder(self._config_of(record), record)
        return self._hosts_of(record).workspace(None, folder)

    async def send_attachments(self, record: SessionRecord, line: bytes) -> list[tuple[str, str]]:
        """Copy the files that a line of input names to its machine. See `attachments.copy`."""
        if record.machine is None or not (folders := attachments.named_in(line, record.id)):
            return []
        return await attachments.copy(folders, self.attachments(record), self.readable(record))

    async def delete_attachments(self, record: SessionRecord) -> None:
        """Those on a machine that is out of reach are left to the housekeeping."""
        await attachments.delete(self._machines.own, [record.id])
        if record.machine and (machine := self.machine(record)).status == "connected":
            with suppress(OSError):
                await attachments.delete(machine, [record.id])

    def host_of(self, record: SessionRecord, launch_id: str) -> Client:
        folder = workspace_folder(self._config_of(record), record)
        return self._hosts_of(record).of_launch(launch_id, record.agent, folder)

    def gate(self, record: SessionRecord) -> Path:
        """The file of the session's `tool_gate`, in a folder that goes when the session does."""
        return attachments_folder(self._config_of(record), record) / ".checkpoint"

    def in_terminal(self, record: SessionRecord) -> bool:
        return in_terminal(self._config.current, record.id)

    def ask_files(self, record: SessionRecord) -> AskFiles:
        readable = attachments_folder(self._config_of(record), record)
        return AskFiles(self.workspace(record), self._protected(record), [readable])

    def _protected(self, record: SessionRecord) -> tuple[Path, ...]:
        """Plugins keep their files on the gateway's own machine."""
        plugins = self._extensions.of_plugins() if record.machine is None else ()
        return (
            *self._config_of(record).protected,
            *(p for each in plugins for p in each.protected),
        )

    def policy(self, record: SessionRecord, draft: Config | None = None) -> Policy:
        config, hosts = self._config_of(record), self._hosts_of(record)
        config = draft.on(config.machine) if draft else config
        agent, folder = config.agents.get(record.agent), workspace_folder(config, record)
        project = project_of(config, record.agent, folder)
        policy = Policy(
            timers=config.sessions,
            workspace=folder,
            project=project.name,
            saved_rules_of=(record.agent, on_machine(record.machine, project.folder)),
        )
        if record.machine is not None:
            policy = replace(
                policy,
                machine_wanted=(agent and agent.machine) or "",
                machine_wait=_machine_wait(config, record),
                attachments=(self.attachments(record).root, attachments_folder(config, record)),
            )
        sandbox = hosts.plan(record.agent, folder, config)
        if not agent:
            return replace(
                policy, fingerprint="removed", confine=Confinement() if sandbox else None
            )
        capabilities = config.backends[agent.backend].capabilities
        allowed = record.ceiling.allowed(agent.allowed_tools)
        agent = agent.model_copy(update={"allowed_tools": allowed})
        # The fingerprint is stored: spelt otherwise, it would restart every agent at an upgrade.
        fixed = (
            agent.model_dump_json(exclude=_LIVE_KEYS, exclude_defaults=True),
            str(folder),
            sorted(self._extensions.tools),
            hosts.tools_url if Capability.TOOLS_HTTP in capabilities else None,
        )
        return replace(
            policy,
            capabilities=capabilities,
            fingerprint=digest(repr((*fixed, sandbox.name) if sandbox else fixed), 16),
            confine=agent.confine,
            model=agent.model,
            permissions=agent.permissions,
            allowed_tools=allowed,
            auto_mode=config.backends[agent.backend].auto_mode,
            max_queue=config.limits.queue,
            backend=agent.backend,
            known_commands=config.backends[agent.backend].known_commands,
            batched_lines=config.backends[agent.backend].batched_lines,
            gateway_commands=frozenset(self._extensions.commands),
        )

    def launch_for(self, record: SessionRecord) -> tuple[Backend, Launch]:
        """`session_launch`, on the session's host."""
        backend, launch = session_launch(self._config_of(record), record)
        host = self._hosts_of(record).of(record.agent, launch.agent.workspace)
        return backend, replace(launch, link=host)

    def restore_codec(self, backend_name: str, snapshot: dict[str, Any]) -> Codec | None:
        backend = self._plugins.backend(backend_name)
        return backend.restore(snapshot) if backend else None

    @asynccontextmanager
    async def spawn(
        self,
        record: SessionRecord,
        view: SessionView,
        grants: Sequence[str],
        *,
        early: bool = False,
    ) -> AsyncIterator[Spawned]:
        """Start the agent, for the block to record. Any failure to start is a `LaunchError`.

        With `early`, there is no message for it yet.
        """
        if not placement.may_stay(self._config.current, record):
            raise LaunchError(
                "it no longer runs on this session's machine. Begin afresh with /new."
            )
        # The relay comes first: its port is part of the fingerprint, and of a sandbox's name.
        async with self._tools_in_reach(record), self._started(record, view, grants, early) as new:
            yield new

    def _tools_in_reach(self, record: SessionRecord) -> AbstractAsyncContextManager[None]:
        if record.machine and Capability.TOOLS_HTTP in self.policy(record).capabilities:
            return self._relay(record.machine)
        return nullcontext()

    @asynccontextmanager
    async def _started(
        self, record: SessionRecord, view: SessionView, grants: Sequence[str], early: bool
    ) -> AsyncIterator[Spawned]:
        hosts = self._hosts_of(record)
        host = hosts.of(record.agent, workspace_folder(self._config_of(record), record))
        with self.unrecorded(launch_id := hosts.new_launch_id(host)):
            try:
                spawned = await self._spawn(host, launch_id, record, view, grants, early)
            except Exception as error:
                expected = isinstance(error, LaunchError | UserError | HostError | OSError)
                if not (early and expected):
                    log.error("session %s: %s", record.id, describe(error), exc_info=not expected)
                raise LaunchError(describe(error)) from error
            try:
                yield spawned
            except Exception:
                with suppress(HostError):
                    await host.forget(launch_id)
                raise

    @contextmanager
    def unrecorded(self, launch_id: str) -> Iterator[None]:
        """Within the block, this launch is no stray, although no session has recorded it."""
        self._unrecorded.add(launch_id)
        try:
            yield
        finally:
            self._unrecorded.discard(launch_id)

    def is_unrecorded(self, launch_id: str) -> bool:
        return launch_id in self._unrecorded

    async def _spawn(
        self,
        host: Client,
        launch_id: str,
        record: SessionRecord,
        view: SessionView,
        grants: Collection[str],
        early: bool,
    ) -> Spawned:
        """`host`, the fingerprint and the launch are all from before the first wait."""
        fingerprint = self.policy(record).fingerprint
        backend, launch = await self._full_launch(record, grants)
        launch = replace(launch, early=early)
        await self._check_folder(record, launch.agent.workspace)
        if record.machine is None:
            await asyncio.to_thread(self.readable(record).root.mkdir, parents=True, exist_ok=True)
        else:  # A host makes a folder only on the way to a file.
            await self.readable(record).write(".keep", b"")
        command = await call_unblocking(backend.command, launch)
        if early and command.terminal:  # It may set to work at once, and all it prints is posted.
            raise LaunchError("a terminal program waits for a message")
        codec = backend.codec(launch)
        spawn = Spawn(argv=list(command.argv), env={**launch.env, **command.env})
        await self._hooks.before_spawn(view, launch, spawn)
        if launch.tools_url:  # A proxy in the agent's own settings would see the token.
            spawn.env = exempting_loopback(spawn.env)
        cwd = str(launch.agent.workspace)
        pid = await host.spawn(
            launch_id, spawn.argv, cwd=cwd, env=spawn.env, terminal=command.terminal
        )
        if isinstance(host, Sandbox):
            pid = await host.outer_pid(pid)
        return Spawned(
            launch_id=launch_id,
            pid=pid,
            backend=backend,
            launch=launch,
            fingerprint=fingerprint,
            codec=codec,
            terminal=command.terminal,
        )

    async def _check_folder(self, record: SessionRecord, root: Path) -> None:
        """Every way into a session ends here, so none leads past a project's confirmation."""
        machine = self.machine(record)
        workspace = machine.hosts.workspace(None, root)
        project = session_project(machine.config.current, record)
        in_worktree = root != project.folder
        async with machine.worktrees.lock(project) if in_worktree else nullcontext():
            folder = await workspace.stat()
        if in_worktree and not folder:
            raise LaunchError(
                f"its worktree of {project.name} is not there. `/project worktree` begins a "
                "session in this chat's own, and /project offers other folders."
            )
        if not folder or folder.kind != "folder":
            where = f" on the machine {machine.name}" if machine.name else ""
            raise LaunchError(f"its workspace {root} does not exist{where}.")
        await machine.catalog.require_confirmed(record.agent, project)

    async def _full_launch(
        self, record: SessionRecord, grants: Collection[str]
    ) -> tuple[Backend, Launch]:
        """With what plugins add, the session's grants, and the way to the gateway's tools."""
        backend, launch = self.launch_for(record)
        added = await self._hooks.instructions(record.agent)
        extended = {
            "instructions": "\n\n".join([*added, launch.agent.instructions]).strip(),
            "allowed_tools": (*launch.agent.allowed_tools, *grants),
        }
        launch = replace(
            launch,
            agent=launch.agent.model_copy(update=extended),
            protected=self._protected(record),
            readable=(attachments_folder(self._config_of(record), record),),
            before_tool=tool_gate.command(self.gate(record)),
        )
        tools_url = self._hosts_of(record).tools_url
        if tools_url and Capability.TOOLS_HTTP in backend.capabilities:
            url = f"{tools_url}/{record.id}"
            launch = replace(launch, tools_url=url, tools_token=secrets.token_urlsafe(32))
        return backend, launch
