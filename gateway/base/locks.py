"""File locks, which the system lets go of when their holder dies."""

import fcntl
import os
import time
from pathlib import Path


def gateway_lock(state_dir: Path) -> Path:
    """Held by the running gateway. It holds that process's id."""
    return state_dir / "gateway.lock"


def terminal_lock(state_dir: Path, session: str) -> Path:
    """Held while a session's conversation is open in the agent's own terminal UI."""
    return state_dir / "terminals" / f"{session}.lock"


def acquire(path: Path) -> int | None:
    """The descriptor that holds the lock, or None if somebody else has it."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(20):  # Somebody who only looks holds it too, for an instant.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        else:
            os.pwrite(descriptor, f"{os.getpid():<12}".encode(), 0)
            return descriptor
    os.close(descriptor)
    return None


def holder(path: Path) -> int | None:
    """The id of the process that holds the lock, or 0 if it has yet to write that down."""
    try:
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read().strip() or 0)
    except FileNotFoundError:
        pass
    return None


def is_held(path: Path) -> bool:
    return holder(path) is not None
