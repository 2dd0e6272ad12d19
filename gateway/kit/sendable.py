"""Which files of a workspace may be sent to a chat, by an agent or by a command."""

import re
from collections.abc import Sequence
from pathlib import Path

from gateway.contract.extension import UserError
from gateway.hosts.workspace import Workspace
from gateway.kit.secret_files import SECRET_CONTENT, has_secret_name

_INSPECTED = 2**20


async def sendable(workspace: Workspace, name: str) -> Path:
    """The real path of a file that may go to a chat. Otherwise a `UserError` says why not.

    It may not if it is outside the workspace, looks like a secret, or is among its `own_files`.
    """
    try:
        root, file = await workspace.stat(), await workspace.stat(name)
        if root and file and not file.path.is_relative_to(root.path):
            raise UserError(f"{name} is outside the workspace. Only files inside it can be sent.")
        if file and file.kind == "folder":
            raise UserError(f"{name} is a folder. Only files can be sent.")
        if not (root and file and file.kind == "file"):
            raise UserError(f"There is no file {name}.")
        refuse_own_file(file.path, workspace.own_files)
        start = await workspace.read(file.path, limit=_INSPECTED)
    except OSError as error:
        raise UserError(f"{name!r} cannot be read: {error}") from None
    holds_secret = re.search(SECRET_CONTENT.encode(), start)
    if holds_secret or has_secret_name(file.path.relative_to(root.path)):
        raise UserError(f"{name} looks like it holds secrets, so it was not sent.")
    return file.path


def refuse_own_file(real_path: Path, own_files: Sequence[Path]) -> None:
    if any(map(real_path.is_relative_to, own_files)):
        reason = "is one of the gateway's own files, which are never sent"
        raise UserError(f"{real_path.name} {reason}.")
