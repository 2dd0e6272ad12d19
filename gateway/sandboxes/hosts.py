"""Which host does an agent's work in a folder: the machine's own, or one in a sandbox."""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gateway.base.events import EventBus
from gateway.base.tasks import Tasks
from gateway.config import confined
from gateway.config.machines import tools_url
from gateway.config.model import Config, LiveConfig
from gateway.hosts.client import Client
from gateway.hosts.remote import RemoteClient
from gateway.hosts.workspace import RemoteWorkspace, Workspace
from gateway.sandboxes import activity, records
from gateway.sandboxes.plan import Plan, top_folder
from gateway.sandboxes.remote_system import RemoteSystem
from gateway.sandboxes.sandbox import Sandbox
from gateway.sandboxes.system import LocalSystem, OuterHost

#: How the launch id of a machine's relay for the gateway's tools begins.
RELAY_PREFIX = "tools:"


class Hosts:
    """The id of a launch in a sandbox begins with the sandbox's name, which outlasts a reload."""

    def __init__(self, config: LiveConfig, own: OuterHost, bus: EventBus) -> None:
        self.own = own
        self._tools_url: str | None = None
        #: Set when a sandbox has the end of a service to report.
        self.has_completions = asyncio.Event()
        self._config, self._bus, self._tasks = config, bus, Tasks()
        self._system = (
            RemoteSystem(config, own) if isinstance(own, RemoteClient) else LocalSystem(config, own)
        )
        self._sandboxes: dict[str, Sandbox] = {}

    @property
    def tools_url(self) -> str | None:
        """Where agents that need HTTP find the gateway's tools. Another machine has said so."""
        info = self._config.current.machine
        return tools_url(info.tools_port) if info else self._tools_url

    @tools_url.setter
    def tools_url(self, url: str) -> None:
        self._tools_url = url

    @property
    def sandboxes(self) -> list[Sandbox]:
        """Those that run."""
        return [sandbox for sandbox in self._sandboxes.values() if sandbox.in_use]

    async def recover(self) -> None:
        """It needs no link to the machine."""
        state_dir, machine = self._config.current.own_state_dir, self._config.current.machine_name
        for record in await asyncio.to_thread(records.load, state_dir, machine):
            if not (sandbox := self._sandbox(record.plan)).in_use:
                sandbox.adopt(record)

    async def close(self, *, stop: bool) -> None:
        await self._tasks.close()
        await asyncio.gather(*(sandbox.close() for sandbox in self._sandboxes.values()))
        if stop and not self._config.current.machine:
            await self._system.shut_down()

    async def replace(self) -> None:
        """Replace the gateway's own host, with which every sandbox ends."""
        assert not isinstance(self.own, RemoteClient)
        await self._system.shut_down()
        await self.own.replace()

    def plan(self, agent: str, folder: Path, config: Config | None = None) -> Plan | None:
        """The sandbox for an agent's work in a folder, if it is to have one."""
        config = config or self._config.current
        if config.is_confined(agent):
            return Plan.of(config, agent, folder, self.tools_url)
        if agent not in config.agents and confined.folder(config.own_state_dir, agent).exists():
            # Its last turn may still be running, and must not be let out.
            return Plan("removed", agent, top_folder(config, folder), machine=config.machine_name)
        return None

    def of(self, agent: str | None, folder: Path) -> OuterHost | Sandbox:
        plan = self.plan(agent, folder) if agent else None
        if not plan:
            return self.own
        sandbox = self._sandbox(plan)
        sandbox.plan = plan  # `of_launch` may have known no more than its name.
        return sandbox

    def workspace(self, agent: str | None, folder: Path) -> Workspace:
        config, own, host = self._config.current, self.own, self.of(agent, folder)
        if not isinstance(own, RemoteClient) or own.info:
            return Workspace(folder, config.environment(agent), host, config.protected)

        async def environment() -> Mapping[str, str]:
            await own.connect()
            return config.on(self._config.current.machine).environment(agent)

        return RemoteWorkspace(folder, environment, host, config.protected)

    async def discard(self, folder: Path) -> None:
        """End a deleted folder's sandboxes, which would not see a new folder of that name."""
        await asyncio.gather(*(s.discard() for s in self.sandboxes if s.plan.folder == folder))

    def new_launch_id(self, host: Client) -> str:
        prefix = f"{host.plan.name}/" if isinstance(host, Sandbox) else ""
        return prefix + uuid.uuid4().hex

    def of_launch(self, launch_id: str, agent: str, folder: Path) -> Client:
        name, in_sandbox, _ = launch_id.partition("/")
        if not in_sandbox:
            return self.own
        if sandbox := self._sandboxes.get(name):
            return sandbox
        plan = self.plan(agent, folder)
        if not (plan and plan.name == name):
            plan = Plan(name, agent, folder, machine=self._config.current.machine_name)
        return self._sandbox(plan)

    async def launches(self) -> list[tuple[Client, str]]:
        """The id of every launch, with its host."""
        found: list[tuple[Client, str]] = [(self.own, e.id) for e in await self.own.launches()]
        for sandbox in self.sandboxes:
            with suppress(*activity.NO_ANSWER):
                found += [(sandbox, str(launch.id)) for launch in await sandbox.launches()]
        return found

    def is_own(self, launch_id: str) -> bool:
        """Whether a launch is the gateway's own, and no session's."""
        is_sandbox = any(sandbox.launch_id == launch_id for sandbox in self.sandboxes)
        return is_sandbox or launch_id.startswith(RELAY_PREFIX)

    async def attached_services(self) -> int:
        """How many live services would end with the gateway's own host."""
        count = await self.own.attached_services()
        for sandbox in self.sandboxes:
            count += await sandbox.live_services()
        return count

    async def spool_errors(self) -> dict[str, str]:
        """By launch, why its output cannot be written. It waits for no sandbox."""
        return await self.own.spool_errors() | self.spool_errors_in_sandboxes

    @property
    def spool_errors_in_sandboxes(self) -> dict[str, str]:
        return {k: v for sandbox in self.sandboxes for k, v in sandbox.last_spool_errors.items()}

    def _sandbox(self, plan: Plan) -> Sandbox:
        if plan.name not in self._sandboxes:
            self._sandboxes[plan.name] = Sandbox(
                plan, self._config, self._system, self._tasks, self._bus, self.has_completions.set
            )
        return self._sandboxes[plan.name]
