"""The agents' programs, each updated by the command that its backend declares."""

import asyncio
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.base.markdown import shorten
from gateway.base.tasks import call_unblocking, describe
from gateway.builtin.updates import versions
from gateway.builtin.updates.shell import Shell
from gateway.builtin.updates.target import GATEWAY, LOOKUP_PATIENCE, Target
from gateway.config.model import Config
from gateway.contract.extension import UserError
from gateway.contract.programs import Program
from gateway.sessions.launch import plain_launch

VERSION_PATIENCE = 10.0
_NPM_PACKAGE = re.compile(r".*?/node_modules/(?:@[^/]+/)?[^/]+")


@dataclass(frozen=True)
class AgentProgram:
    program: Program
    env: Mapping[str, str]

    @property
    def obstacle(self) -> str | None:
        if self.program.update:
            return None
        return f"{self.program.name} has no updater here. Update it the way it was installed."

    async def installed(self, shell: Shell) -> str:
        program = self.program
        return await self._ask(shell, program.version, program.version_prefix, VERSION_PATIENCE)

    async def latest(self, shell: Shell) -> str | None:
        if not self.program.latest:
            return None
        return await self._ask(shell, self.program.latest, "", LOOKUP_PATIENCE)

    async def install(self, shell: Shell) -> None:
        assert self.program.update
        await asyncio.to_thread(self._clear_debris)
        await shell.output(self.program.update, self.env)

    async def _ask(self, shell: Shell, argv: Sequence[str], prefix: str, limit: float) -> str:
        output = await shell.output(argv, self.env, limit=limit)
        if version := versions.parse(output, prefix):
            return version
        said = shorten(output.strip(), 100)
        raise UserError(f"{Path(argv[0]).name} printed {said!r}, which starts with no version.")

    def _clear_debris(self) -> None:
        """npm moves a package to .NAME-HASH while it replaces it, and fails if that is taken."""
        found = shutil.which(self.program.version[0], path=self.env.get("PATH"))
        if found and (match := _NPM_PACKAGE.match(str(Path(found).resolve()))):
            package = Path(match[0])
            retired = re.compile(rf"\.{re.escape(package.name)}-[A-Za-z0-9]{{8}}")
            for folder in package.parent.iterdir():
                if retired.fullmatch(folder.name):
                    shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Missing:
    """A program that its backend cannot find."""

    obstacle: str

    async def installed(self, shell: Shell) -> str:
        raise UserError(self.obstacle)

    async def latest(self, shell: Shell) -> None:
        return None

    async def install(self, shell: Shell) -> None:
        raise UserError(self.obstacle)


async def programs(config: Config) -> dict[str, Target]:
    """Each once. A second copy of a program is named NAME.AGENT."""
    found: dict[str, Target] = {}
    seen: list[str] = []
    for agent in config.agents:
        backend, launch = plain_launch(config, agent)
        target: Target
        try:
            if not (program := await call_unblocking(backend.program, launch)):
                continue
            name, target, identity = program.name, AgentProgram(program, launch.env), repr(program)
        except Exception as error:  # One faulty backend spares the rest.
            identity = describe(error)
            name, target = backend.name, Missing(identity)
        if identity not in seen:
            seen.append(identity)
            found[f"{name}.{agent}" if name in found or name == GATEWAY else name] = target
    return found
