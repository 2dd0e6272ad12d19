"""Running the tools that an update asks, all of them within one deadline."""

import asyncio
import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from gateway.contract.extension import UserError
from gateway.host.client import Completed, HostError

_OUTPUT_KEPT = 2**20
_COMPLAINT_SHOWN = 2000


class Run(Protocol):
    """`HostClient.run` in a gateway, whose restart must not cut an installer short."""

    async def __call__(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], timeout: float
    ) -> Completed: ...


class Shell:
    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds = run, seconds
        self._deadline = time.monotonic() + seconds

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def renewed(self, seconds: float) -> "Shell":
        """For tidying up when the deadline may have passed."""
        return Shell(self._run, seconds)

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
            done = await self._run(words, cwd="/", env=env, timeout=timeout)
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
