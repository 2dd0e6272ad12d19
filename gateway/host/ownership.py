"""Who owns a state directory. Every lock here dies with its holder, so none goes stale."""

import fcntl
import os
import signal
from contextlib import suppress
from pathlib import Path

from gateway.host.paths import host_dir, open_private, private_dir

ALREADY_RUNNING = 3
"""The exit status of a host that found the lock taken."""

RESTORE_SIGNAL = signal.SIGURG
"""Asks a host to restore its socket and token. Any other process ignores it by default."""


def take_lock(state_dir: Path) -> int | None:
    """Return a descriptor that keeps other hosts out until closed, or None if one holds it."""
    descriptor = open_private(_lock_file(state_dir), os.O_RDWR | os.O_CREAT)
    if _try_lock(descriptor, fcntl.LOCK_EX):
        return descriptor
    os.close(descriptor)
    return None


def write_pid_file(state_dir: Path) -> int:
    """Name this process as a host until it exits, and delete the pid files of dead hosts.

    Unlike the lock, which can be deleted and taken anew, pid files show when there are two hosts.
    Return the descriptor that holds the file.
    """
    directory = _pid_files_dir(state_dir)
    for path in directory.iterdir():
        if not is_held(path):
            path.unlink(missing_ok=True)
    descriptor = open_private(directory / str(os.getpid()), os.O_RDWR | os.O_CREAT)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def live_hosts(state_dir: Path) -> list[int]:
    files = _pid_files_dir(state_dir).iterdir()
    return sorted(int(path.name) for path in files if path.name.isdecimal() and is_held(path))


def is_owned(state_dir: Path) -> bool:
    """Whether the files that are there now belong to a live host, or to one that is starting."""
    return is_held(_lock_file(state_dir)) or bool(live_hosts(state_dir))


def is_held(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    return False


def _lock_file(state_dir: Path) -> Path:
    return host_dir(state_dir) / "lock"


def _pid_files_dir(state_dir: Path) -> Path:
    return private_dir(host_dir(state_dir) / "claims")


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
