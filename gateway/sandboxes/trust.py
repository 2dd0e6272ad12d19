"""An update runs outside every sandbox, so it runs nothing that a confined agent can write.

These functions look at this process's own disk, and all but `safe_program` block.
"""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gateway.base.tasks import call_unblocking
from gateway.config.model import Config
from gateway.contract.backend import Backend, Launch, LaunchError
from gateway.contract.programs import Program
from gateway.sandboxes import programs
from gateway.sandboxes.paths import Resolver


def is_writable(config: Config, folder: Path) -> bool:
    return any_confined(config) and Resolver(config).is_writable(folder.resolve())


def safe_environment(config: Config, env: Mapping[str, str]) -> dict[str, str]:
    """With no folder on its PATH that a confined agent can write."""
    if not any_confined(config):
        return dict(env)
    return {**env, "PATH": Resolver(config).search_path(env.get("PATH", os.defpath))}


async def safe_program(
    config: Config, backend: Backend, launch: Launch
) -> tuple[Program | None, str]:
    """The agent's program, and the PATH with which to run it. Raises `LaunchError`."""
    launch = await asyncio.to_thread(_safe_launch, config, launch)
    if program := await call_unblocking(backend.program, launch):
        commands = (program.version, program.latest, program.update)
        await asyncio.to_thread(_require_safe, config, launch, *commands)
    return program, launch.env.get("PATH", os.defpath)


def _safe_launch(config: Config, launch: Launch) -> Launch:
    """The launch, away from its workspace. Raises `LaunchError`, as `_require_safe` does."""
    agent = launch.agent
    # Once the workspace is another, a path that starts there has to be spelt out.
    command = agent.command and (_in_full(agent.command[0], agent.workspace), *agent.command[1:])
    agent = agent.model_copy(update={"workspace": Path("/"), "command": command})
    launch = replace(launch, agent=agent, env=safe_environment(config, launch.env))
    _require_safe(config, launch, command)
    return launch


def _require_safe(config: Config, launch: Launch, *commands: Sequence[str] | None) -> None:
    """Raises `LaunchError` for a program, interpreter or named file of a confined agent's."""
    resolver, search = Resolver(config), launch.env.get("PATH", os.defpath)
    for name, *arguments in filter(None, commands):
        named = [shutil.which(name, path=search) or "", *arguments]
        given = (Path(word) for word in named if word.startswith("/"))
        files = [resolver.real(path) for path in given if path.is_file()]
        for file in (*files, *programs.files_of([name], search, resolver)):
            if resolver.is_writable(file):
                raise LaunchError(
                    f"a confined agent can change {file}, so it is not run outside a sandbox. "
                    "Update it in `gateway shell`."
                )


def _in_full(program: str, folder: Path) -> str:
    return str(folder / program) if "/" in program else program


def any_confined(config: Config) -> bool:
    return any(map(config.is_confined, config.agents))
