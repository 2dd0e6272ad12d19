"""Running the tools that an update asks, all of them within one deadline."""

import asyncio
import contextlib
import copy
import os
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from gateway.contract.extension import UserError
from gateway.hosts.client import Completed, HostError

_OUTPUT_KEPT = 2**20
_COMPLAINT_SHOWN = 2000
#: Takes a lock and becomes the command, which so holds the lock for as long as it lives.
_HOLDER = """\
import fcntl, os, signal, sys
lock = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT, 0o600)
fcntl.flock(lock, fcntl.LOCK_SH)
os.set_inheritable(lock, True)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
try:
    os.execvp(sys.argv[2], sys.argv[2:])
except OSError as error:
    sys.exit(f"it could not be run: {error}")
"""


class Run(Protocol):
    """`HostClient.run` in a gateway, whose restart must not cut an installer short."""

    async def __call__(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], timeout: float
    ) -> Completed: ...


class Shell:
    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds = run, seconds
        self._deadline = time.monotonic() + seconds
        self._wrapper: list[str] = []

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def renewed(self, seconds: float) -> "Shell":
        """For tidying up when the deadline may have passed."""
        shell = Shell(self._run, seconds)
        shell._wrapper = self._wrapper
        return shell

    def holding(self, lock: Path) -> "Shell":
        """One whose commands share a lock by themselves, since they may outlive this process."""
        shell = copy.copy(self)
        shell._wrapper = [sys.executable, "-I", "-S", "-c", _HOLDER, str(lock)]
        return shell

    async def output(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str],
        *,
        label: str | None = None,
        limit: float = float("inf"),
    ) -> str:
        """What a command prints. A failure is raised with its stderr, or else a plain reason."""
        words = [os.fspath(word) for word in argv]
        label = label or Path(words[0]).name
        late = UserError(f"{label} did not finish within {min(limit, self._seconds):g} s.")
        if (timeout := min(limit, self.time_left)) <= 0:
            raise late
        try:
            done = await self._run([*self._wrapper, *words], cwd="/", env=env, timeout=timeout)
        except (HostError, OSError) as error:
            raise UserError(f"{label} could not be run: {error}") from None
        if done.timed_out:
            raise late
        if done.code != 0:
            said = (done.stderr.strip() or done.stdout.strip())[-_COMPLAINT_SHOWN:]
            raise UserError(f"{label} failed: {said or f'it exited with status {done.code}.'}")
        return done.stdout


async def run_here(
    argv: Sequence[str], *, cwd: str, env: Mapping[str, str], timeout: float
) -> Completed:
    """A `Run` that needs no host. Files, unlike pipes, cannot be held open by a stray child."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=cwd,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), timeout)
        finally:
            timed_out = process.returncode is None
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        return Completed(process.returncode, _tail(stdout), _tail(stderr), timed_out)


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
    return file.read().decode(errors="replace")
