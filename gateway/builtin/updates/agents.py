"""The agents' programs, each updated by the command that its backend declares."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.base.markdown import shorten
from gateway.base.tasks import call_unblocking, describe
from gateway.builtin.updates import versions
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.target import GATEWAY, LOOKUP_TIMEOUT, Target
from gateway.config.launches import unconfined_launch
from gateway.config.model import Config, LiveConfig
from gateway.contract.backend import Launch
from gateway.contract.extension import UserError
from gateway.contract.programs import Program
from gateway.hosts.link import Link
from gateway.hosts.remote import RemoteClient
from gateway.sandboxes import trust
from gateway.sandboxes.remote_system import RemoteSystem

VERSION_TIMEOUT = 10.0
_NPM_PACKAGE = re.compile(r".*?/node_modules/(?:@[^/]+/)?[^/]+")
_REMOVE = (
    "import shutil, sys\nfor folder in sys.argv[1:]: shutil.rmtree(folder, ignore_errors=True)"
)


@dataclass(frozen=True)
class AgentProgram:
    program: Program
    launch: Launch

    @property
    def unavailable_because(self) -> str | None:
        if self.program.update:
            return None
        return f"{self.program.name} has no updater here. Update it the way it was installed."

    async def installed(self, runner: CommandRunner) -> str:
        program = self.program
        return await self._version(runner, program.version, program.version_prefix, VERSION_TIMEOUT)

    async def latest(self, runner: CommandRunner) -> str | None:
        if not self.program.latest:
            return None
        return await self._version(runner, self.program.latest, "", LOOKUP_TIMEOUT)

    async def install(self, runner: CommandRunner) -> str:
        assert self.program.update
        await self._remove_npm_leftovers(runner)
        return await runner.last_words(self.program.update, self.launch.env)

    async def _version(
        self, runner: CommandRunner, argv: Sequence[str], prefix: str, limit: float
    ) -> str:
        output = await runner.output(argv, self.launch.env, limit=limit)
        if version := versions.parse(output, prefix):
            return version
        said = shorten(output.strip(), 100)
        raise UserError(f"{Path(argv[0]).name} printed {said!r}, which starts with no version.")

    async def _remove_npm_leftovers(self, runner: CommandRunner) -> None:
        """npm moves a package to .NAME-HASH while it replaces it, and fails if that is taken."""
        workspace = self.launch.workspace
        program = await workspace.which(self.program.version[0])
        real = await workspace.stat(program) if program else None
        if not (real and (match := _NPM_PACKAGE.match(str(real.path)))):
            return
        package = Path(match[0])
        pattern = f".{glob.escape(package.name)}-{'[A-Za-z0-9]' * 8}"
        if leftovers := [found.path for found in await workspace.glob(package.parent, pattern)]:
            remove = [workspace.python, "-I", "-S", "-c", _REMOVE]
            await runner.output([*remove, *leftovers], self.launch.env)


@dataclass(frozen=True)
class MissingProgram:
    """A program that its backend cannot find."""

    unavailable_because: str

    async def installed(self, runner: CommandRunner) -> str:
        raise UserError(self.unavailable_because)

    async def latest(self, runner: CommandRunner) -> None:
        return None

    async def install(self, runner: CommandRunner) -> str:
        raise UserError(self.unavailable_because)


async def programs(config: Config, link: Link | None = None) -> dict[str, Target]:
    """The program of each agent on `config`'s machine, once. A second copy is named NAME.AGENT."""
    config = replace(config, agents=config.agents_on(config.machine_name))
    found: dict[str, Target] = {}
    seen: list[str] = []
    for agent in config.agents:
        backend = config.backends[config.agents[agent].backend]
        target: Target
        try:
            program, launch = await _program_of(config, agent, link)
            if not program:
                continue
            name, target, identity = program.name, AgentProgram(program, launch), repr(program)
        except Exception as error:  # One faulty backend spares the rest.
            identity = describe(error)
            name, target = backend.name, MissingProgram(identity)
        if identity not in seen:
            seen.append(identity)
            found[f"{name}.{agent}" if name in found or name == GATEWAY else name] = target
    return found


async def _program_of(
    config: Config, agent: str, link: Link | None
) -> tuple[Program | None, Launch]:
    backend, launch = unconfined_launch(config, agent)
    launch = replace(launch, link=link)
    if not trust.any_confined(config):
        return await call_unblocking(backend.program, launch), launch
    if isinstance(link, RemoteClient):
        program, path = await RemoteSystem(LiveConfig(config), link).safe_program(agent)
    else:
        program, path = await trust.safe_program(config, backend, launch)
    away = launch.agent.model_copy(update={"workspace": Path("/")})
    return program, replace(launch, agent=away, env={**launch.env, "PATH": path})
