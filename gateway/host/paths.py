"""Where the host keeps its files."""

import hashlib
import os
import stat
from pathlib import Path

MAX_SOCKET_PATH = 103
# Not $TMPDIR: processes with different environments have to agree on this.
_SHORT_ROOT = Path("/tmp")


def host_dir(state_dir: Path) -> Path:
    """Return the host's private directory, creating it if need be."""
    state_dir = state_dir.expanduser().resolve()
    state_dir.mkdir(0o700, parents=True, exist_ok=True)
    return private_dir(state_dir / "host")


def log_path(state_dir: Path) -> Path:
    return host_dir(state_dir) / "host.log"


def socket_path(state_dir: Path, name: str) -> Path:
    """Return a path that is short enough to bind, in a directory that only we can enter."""
    path = host_dir(state_dir) / f"{name.removesuffix('.sock')}.sock"
    if len(os.fsencode(path)) <= MAX_SOCKET_PATH:
        return path
    return runtime_dir() / f"{fingerprint(state_dir)}-{path.name}"


def runtime_dir() -> Path:
    """Return this user's directory for what cannot be in a state directory."""
    return private_dir(_SHORT_ROOT / f"gateway-{os.getuid()}")


def fingerprint(state_dir: Path) -> str:
    """Return a short name for a state directory, the same however its path is spelled."""
    real = host_dir(state_dir).parent
    # Case is folded for filesystems that ignore it. On the others, the inode tells the two apart.
    key = f"{real.stat().st_ino}:{str(real).casefold()}"
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


def private_dir(path: Path) -> Path:
    """Make sure that `path` is a directory of ours with mode 0700."""
    path.mkdir(0o700, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise PermissionError(f"{path} must be a directory owned by this user, and not a link")
    if stat.S_IMODE(status.st_mode) != 0o700:
        path.chmod(0o700)
    return path


def open_private(path: str | Path, flags: int) -> int:
    """Open a file that, if this creates it, only we can read. Also an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, so that a reader never sees part of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "w", encoding="utf-8", opener=open_private) as file:
        file.write(text)
    draft.replace(path)
