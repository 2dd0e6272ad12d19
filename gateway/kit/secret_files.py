"""Which files of a workspace are never shown in a chat, whoever asks and by whichever way."""

import re
from pathlib import PurePath

#: What marks a file's content as secret: a regular expression for Python and for `grep -E` alike.
SECRET_CONTENT = "-----BEGIN [A-Z ]*PRIVATE KEY"

_NAMES = re.compile(
    r"(.*\.)?env|\.env(?!\.(example|sample|template)$)(rc|[._-].*)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|.*\.(key|pem|p12|pfx|keystore|kdbx)|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|\.?credentials(\.json)?|auth\.json",
    re.IGNORECASE | re.DOTALL,
)
_FOLDERS = {".ssh", ".aws", ".gnupg", ".git", ".kube", ".docker"}


def has_secret_name(path: PurePath) -> bool:
    """Whether a path, relative to the workspace, is one at which secrets are commonly kept."""
    return bool(_NAMES.fullmatch(path.name) or _FOLDERS.intersection(path.parts))


def may_print_secrets(command: str, output: str) -> bool:
    """Whether a command names such a file, or its output holds a private key."""
    named = (PurePath(word) for word in re.findall(r"[\w./~-]+", command))
    return any(map(has_secret_name, named)) or "PRIVATE KEY-----" in output
