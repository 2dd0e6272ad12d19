"""Each state directory's gateways and hosts, listed outside it in case it is deleted.

An entry is an empty file, which its process keeps locked for as long as it lives.
"""

import fcntl
import hashlib
import logging
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.host import ownership, paths

Role = Literal["gateway", "host"]

# A scope is matched as a prefix, so a shorter one would find other installations' processes.
_NAME = re.compile(r"\w+\.(?P<role>\w+)\.(?P<pid>\d+)\.(?P<scope>\w{16})")
_TEN_YEARS = 10 * 365 * 86_400

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    role: str
    pid: int
    scope: str
    """The fingerprint that the state directory had. One made anew at its path has another."""

    @property
    def live(self) -> bool:
        try:
            return ownership.is_held(self.path)
        except OSError:  # Without proof, the pid may be anybody's.
            return False


def register(state_dir: Path, role: Role) -> int | None:
    """List this process, and return the descriptor that holds its entry.

    It can serve without one, so a failure is only logged.
    """
    descriptor = None
    try:
        name = f"{_key(state_dir)}.{role}.{os.getpid()}.{paths.fingerprint(state_dir)}"
        path = _directory() / name
        descriptor = paths.open_private(path, os.O_RDWR | os.O_CREAT)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        far_ahead = time.time() + _TEN_YEARS  # Cleaners of /tmp go by a file's age.
        os.utime(path, (far_ahead, far_ahead))
    except OSError as error:
        log.warning("`gateway stop` cannot find this process without %s: %s", state_dir, error)
    return descriptor


def entries(state_dir: Path) -> list[Entry]:
    """Return a state directory's entries, live or not."""
    found = []
    with suppress(OSError):
        for path in _directory().glob(f"{_key(state_dir)}.*"):
            if name := _NAME.fullmatch(path.name):
                found.append(Entry(path, name["role"], int(name["pid"]), name["scope"]))
    return found


def live_pids(state_dir: Path, role: Role) -> list[int]:
    return sorted(entry.pid for entry in entries(state_dir) if entry.role == role and entry.live)


def delete(dead: Iterable[Entry]) -> None:
    for entry in dead:
        with suppress(OSError):
            if not entry.live:  # It may have been about to be locked.
                entry.path.unlink()


def _key(state_dir: Path) -> str:
    return hashlib.sha256(os.fsencode(state_dir.expanduser().resolve())).hexdigest()[:16]


def _directory() -> Path:
    return paths.private_dir(paths.runtime_dir() / "processes")
