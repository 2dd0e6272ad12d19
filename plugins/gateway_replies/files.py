"""Which files an agent may send to a chat."""

import re
from pathlib import Path

from gateway.api import SECRET_CONTENT, UserError, Workspace, has_secret_name

_INSPECTED = 2**20


async def sendable(workspace: Workspace, name: str) -> Path:
    """The file's real path, unless it lies outside the workspace or looks like a secret."""
    try:
        root, file = await workspace.stat(), await workspace.stat(name)
        if root and file and not file.path.is_relative_to(root.path):
            raise UserError(f"{name} is outside the workspace. Only files inside it can be sent.")
        if not (root and file and file.kind == "file"):
            raise UserError(f"There is no file {name}.")
        start = await workspace.read(file.path, limit=_INSPECTED)
    except OSError as error:
        raise UserError(f"{name!r} cannot be read: {error}") from None
    holds_secret = re.search(SECRET_CONTENT.encode(), start)
    if holds_secret or has_secret_name(file.path.relative_to(root.path)):
        raise UserError(f"{name} looks like it holds secrets, so it was not sent.")
    return file.path
