"""Which files an agent may send to a chat."""

import re
from pathlib import Path

from gateway.api import UserError

_SECRET_NAME = re.compile(
    r"(.*\.)?env|\.env\.(?!example$|sample$|template$).*|\.envrc|id_(rsa|dsa|ecdsa|ed25519)"
    r"|.*\.(key|p12|pfx|keystore|kdbx)|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|\.?credentials(\.json)?|auth\.json",
    re.IGNORECASE,
)
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".git", ".kube", ".docker"}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_INSPECTED = 2**20


def sendable(workspace: Path, name: str) -> Path:
    """The file's real path, unless it lies outside the workspace or looks like a secret."""
    try:
        root, file = workspace.resolve(), (workspace / name).resolve()
        if not file.is_relative_to(root):
            raise UserError(f"{name} is outside the workspace. Only files inside it can be sent.")
        if not file.is_file():
            raise UserError(f"There is no file {name}.")
        with file.open("rb") as stream:
            holds_key = _PRIVATE_KEY.search(stream.read(_INSPECTED))
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"{name!r} cannot be read: {error}") from None
    in_secret_folder = _SECRET_FOLDERS.intersection(file.relative_to(root).parts)
    if holds_key or in_secret_folder or _SECRET_NAME.fullmatch(file.name):
        raise UserError(f"{name} looks like it holds secrets, so it was not sent.")
    return file
