"""The folders by which services are known and in which they run, as their host resolves them."""

import os
from pathlib import Path

from gateway.api import Gateway, UserError, Workspace


async def real_path(gateway: Gateway, agent: str | None, path: Path) -> str:
    """`path` with every link followed. Its last parts need not exist."""
    workspace = gateway.workspace(agent, path)
    if whole := await _resolve(workspace, path):
        return str(whole)
    real = path
    for parent in reversed(path.parents):
        if not (resolved := await _resolve(workspace, parent)):
            break
        real = resolved / path.relative_to(parent)
    return os.path.normpath(real)  # noqa: ASYNC240 (it reads no file)


async def _resolve(workspace: Workspace, path: Path) -> Path | None:
    try:
        found = await workspace.stat(path)
    except OSError as error:
        if error.errno is None:  # The host has failed, and not the file system.
            raise UserError(str(error)) from None
        return None
    return found.path if found else None


def working_directory(workspace: str, cwd: str | None) -> Path:
    try:
        return Path(workspace, Path(cwd or "").expanduser())
    except RuntimeError:
        raise UserError(f"No home directory is known for {cwd}.") from None
