"""A message's files on its session's machine: copied there as its agent is told, and deleted."""

import asyncio
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from gateway.base.tasks import describe
from gateway.hosts.workspace import Workspace
from gateway.machines.machine import Machine
from gateway.sessions import attachment_folders

T = TypeVar("T")

_TIMEOUT = 60.0

_FOLDER = re.compile(rb"/attachments/(\w+)/([\w-]+)/")


def named_in(line: bytes, session: str) -> set[str]:
    """Each message has a folder. This end of its path is spelt alike in any agent's protocol."""
    return {name.decode() for owner, name in _FOLDER.findall(line) if owner == session.encode()}


async def copy(
    folders: Iterable[str], source: Workspace, target: Workspace
) -> list[tuple[str, str]]:
    """Returns the name of each file that failed, and why. It is safe to repeat."""
    failed = []
    for folder in folders:
        for file in await source.glob(folder, "*"):
            path = f"{folder}/{file.path.name}"
            try:
                if not (there := await target.stat(path)) or there.size != file.size:
                    await target.write(path, await source.read(path, limit=file.size))
            except ConnectionError:
                raise
            except OSError as error:
                failed.append((file.path.name, error.strerror or describe(error)))
    return failed


async def prune(machine: Machine, before: float, budget: int) -> list[str]:
    """See `attachment_folders.prune`."""
    return await _run_on(machine, attachment_folders.prune, before, budget)


async def delete(machine: Machine, sessions: list[str]) -> None:
    await _run_on(machine, attachment_folders.delete, sessions)


async def _run_on(machine: Machine, function: Callable[..., T], *arguments: object) -> T:
    state_dir = str(machine.config.current.state_dir)
    if not machine.link:
        return await asyncio.to_thread(function, state_dir, *arguments)
    workspace = machine.hosts.workspace(None, Path("/"))
    return await workspace.run_function(function, state_dir, *arguments, timeout=_TIMEOUT)
