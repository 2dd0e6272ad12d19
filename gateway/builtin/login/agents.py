"""The agents' side of a sign-in: their login commands, and what follows from a new login."""

import asyncio
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

from gateway.builtin.login import process
from gateway.config.launches import plain_launch
from gateway.config.model import LiveConfig
from gateway.contract.backend import Backend, Invocation, Launch, LaunchError
from gateway.contract.extension import UserError
from gateway.sandboxes.hosts import Hosts
from gateway.sessions.launch import Launcher
from gateway.sessions.manager import SessionManager
from gateway.store import logins
from gateway.store.database import Database

_CHECK_TIMEOUT = 15.0


class Agents:
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        hosts: Hosts,
        launcher: Launcher,
        sessions: SessionManager,
    ) -> None:
        self._config, self._db, self._hosts = config, db, hosts
        self._launcher, self._sessions = launcher, sessions

    @property
    def names(self) -> Collection[str]:
        return self._config.current.agents.keys()

    async def choose(self, named: str, usual: str) -> str:
        """With no name, the chat's own agent, unless only another's login has expired."""
        if not named:
            expired = await self._db.read(logins.expired, list(self.names))
            return usual if usual in expired else next(iter(expired), usual)
        if named not in self.names:  # The name is not repeated: it may be a code.
            raise UserError(
                f"There is no such agent. These are configured: {', '.join(self.names)}."
            )
        return named

    async def login_command(self, agent: str) -> Invocation:
        try:
            backend, launch = self._launch(agent)
            command = await backend.login_command(launch)
        except (LaunchError, OSError) as error:
            raise UserError(f"{agent} cannot be signed in from here. {error}") from None
        if not command:
            where = f", in `gateway shell --agent {agent}`" if launch.agent.confine else ""
            advice = f"Sign it in on the gateway's machine{where}."
            raise UserError(f"{agent} has no login command. {advice}")
        return command

    def running(
        self, agent: str, command: Invocation, seconds: float
    ) -> AbstractAsyncContextManager[process.LoginProcess]:
        _, launch = self._launch(agent)
        host = self._hosts.of(agent, launch.agent.workspace)
        return process.running(host, self._launcher, launch, command, seconds)

    async def signed_in(self, agent: str) -> None:
        for name in await self.restart(agent):
            await self._db.write(logins.works, name)

    async def restart(self, agent: str) -> list[str]:
        """An agent may read its login only at its start. Returns those that have this login."""
        login = await self._login_of(agent)
        sharing = [n for n in list(self.names) if login and await self._login_of(n) == login]
        for session in self._sessions.active():
            if session.record.agent in sharing:
                await session.process.login_changed()
        return sharing

    async def doubts(self, agent: str) -> list[str]:
        """What `gateway doctor` has against the agent, such as a key that outranks the login."""
        with suppress(LaunchError, OSError):
            backend, launch = self._launch(agent)
            async with asyncio.timeout(_CHECK_TIMEOUT):
                findings = await backend.check(launch)
            return [f"{f.text} {f.fix}".strip() for f in findings if f.level != "ok"]
        return []

    async def _login_of(self, agent: str) -> tuple[str, list[str]] | None:
        """Agents with the same home and the same login command have one login."""
        with suppress(UserError, LaunchError):
            backend, launch = self._launch(agent)
            return backend.home(launch), list((await self.login_command(agent)).argv)
        return None

    def _launch(self, agent: str) -> tuple[Backend, Launch]:
        backend, launch = plain_launch(self._config.current, agent)
        return backend, replace(launch, link=self._hosts.of(agent, launch.agent.workspace))
