"""The agents' side of a sign-in: their login commands, and what follows from a new login."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

from gateway.builtin.login import process
from gateway.config.launches import plain_launch
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import Backend, Invocation, Launch, LaunchError
from gateway.contract.extension import UserError
from gateway.contract.views import SessionView
from gateway.hosts.client import HostError
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.sessions.launch import Launcher
from gateway.sessions.manager import SessionManager
from gateway.store import logins
from gateway.store.database import Database

_CHECK_TIMEOUT = 15.0


def configured_logins(config: Config) -> dict[str, tuple[str, str | None]]:
    """The agent and the machine of each, by its name."""
    return {
        logins.name(agent, machine): (agent, machine)
        for agent, settings in config.agents.items()
        for machine in (config.machines_of(agent) if settings.machine else [None])
    }


class Agents:
    """Each `login` here is one of `names`."""

    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        machines: Machines,
        launcher: Launcher,
        sessions: SessionManager,
    ) -> None:
        self._config, self._db, self._machines = config, db, machines
        self._launcher, self._sessions = launcher, sessions

    @property
    def names(self) -> Mapping[str, tuple[str, str | None]]:
        return configured_logins(self._config.current)

    async def choose(self, named: str, session: SessionView) -> str:
        """With no name, the chat's own login, unless only another has expired.

        An agent's name stands for its logins on all of its machines.
        """
        names, usual = self.names, logins.name(session.agent, session.machine)
        meant = [login for login, (agent, _) in names.items() if named in ("", login, agent)]
        if not meant:  # The name is not repeated: it may be a code.
            raise UserError(f"There is no such agent. These are configured: {', '.join(names)}.")
        likely = list(await self._db.read(logins.expired, meant))
        if usual in (likely or meant):
            return usual
        if likely or len(meant) == 1:
            return (likely or meant)[0]
        raise UserError(f"Name one of these after /login: {', '.join(meant)}.")

    async def login_command(self, login: str) -> Invocation:
        try:
            if link := self._machine(login).link:
                await link.host.connect()
            backend, launch = self._launch(login)
            command = await backend.login_command(launch)
        except (LaunchError, HostError, OSError) as error:
            raise UserError(f"{login} cannot be signed in from here. {error}") from None
        if not command:
            agent, machine = self.names[login]
            place = f"the machine {machine}" if machine else "the gateway's machine"
            where = f", in `gateway shell --agent {agent}`" if launch.agent.confine else ""
            raise UserError(f"{login} has no login command. Sign it in on {place}{where}.")
        return command

    def running(
        self, login: str, command: Invocation, seconds: float
    ) -> AbstractAsyncContextManager[process.LoginProcess]:
        _, launch = self._launch(login)
        host = self._machine(login).hosts.of(self._agent(login), launch.agent.workspace)
        return process.running(host, self._launcher, launch, command, seconds)

    async def signed_in(self, login: str) -> None:
        for name in await self.restart(login):
            await self._db.write(logins.works, name)

    async def restart(self, login: str) -> list[str]:
        """An agent may read its login only at its start. Returns the names that share this one."""
        machine, identity = self._machine(login), await self._identity(login)
        beside = [name for name in self.names if identity and self._machine(name) is machine]
        sharing = [name for name in beside if await self._identity(name) == identity]
        for session in self._sessions.active():
            if logins.name(session.record.agent, session.record.machine) in sharing:
                await session.process.login_changed()
        return sharing

    async def doubts(self, login: str) -> list[str]:
        """What `gateway doctor` has against the agent, such as a key that outranks the login."""
        with suppress(LaunchError, OSError):
            backend, launch = self._launch(login)
            async with asyncio.timeout(_CHECK_TIMEOUT):
                findings = await backend.check(launch)
            return [f"{f.text} {f.fix}".strip() for f in findings if f.level != "ok"]
        return []

    async def _identity(self, login: str) -> tuple[str, list[str]] | None:
        """On one machine, agents with the same home and the same login command have one login."""
        with suppress(UserError, LaunchError):
            command = await self.login_command(login)
            backend, launch = self._launch(login)
            return backend.home(launch), list(command.argv)
        return None

    def _agent(self, login: str) -> str:
        """A name that has left the config passes for an agent's, which `plain_launch` refuses."""
        return self.names.get(login, (login, None))[0]

    def _machine(self, login: str) -> Machine:
        return self._machines.of(self.names.get(login, (login, None))[1])

    def _launch(self, login: str) -> tuple[Backend, Launch]:
        agent, machine = self._agent(login), self._machine(login)
        backend, launch = plain_launch(machine.config.current, agent)
        return backend, replace(launch, link=machine.hosts.of(agent, launch.agent.workspace))
