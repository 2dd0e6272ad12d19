"""Running the commands of an update, all of them within one deadline."""

import copy
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from gateway.contract.extension import UserError
from gateway.host.results import CompletedProcess
from gateway.host.services.text_search import clean
from gateway.hosts.link import Link
from gateway.hosts.workspace import Workspace

_MAX_QUOTE = 2000
#: Takes a lock and becomes the command, which so holds the lock for as long as it lives.
_LOCK_AND_EXEC = """\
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


class CommandRunner:
    """In a gateway `link` is the host, so that a restart does not cut an installer short."""

    def __init__(self, link: Link | None, seconds: float) -> None:
        self._link, self._seconds = link, seconds
        self._root = Workspace(Path("/"), {}, link)
        self._deadline = time.monotonic() + seconds
        self._wrapper: list[str] = []

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def renewed(self, seconds: float) -> "CommandRunner":
        """A copy with a new deadline, for cleaning up after this one may have passed."""
        runner = CommandRunner(self._link, seconds)
        runner._wrapper = self._wrapper
        return runner

    def holding(self, lock: Path) -> "CommandRunner":
        """A copy whose commands hold a lock themselves, since they may outlive this process."""
        runner = copy.copy(self)
        runner._wrapper = [self._root.python, "-I", "-S", "-c", _LOCK_AND_EXEC, str(lock)]
        return runner

    async def output(
        self,
        argv: Sequence[str | Path],
        env: Mapping[str, str],
        *,
        label: str | None = None,
        limit: float = float("inf"),
    ) -> str:
        """What a command prints on stdout."""
        return (await self._run(argv, env, label, limit)).stdout

    async def last_words(
        self, argv: Sequence[str | Path], env: Mapping[str, str], *, label: str | None = None
    ) -> str:
        """The end of what a command prints on stdout and stderr, to be quoted."""
        done = await self._run(argv, env, label, float("inf"))
        return _quotable(f"{done.stdout.strip()}\n{done.stderr.strip()}")

    async def _run(
        self, argv: Sequence[str | Path], env: Mapping[str, str], label: str | None, limit: float
    ) -> CompletedProcess:
        """A failure is raised with the command's stderr, or else a plain reason."""
        words = [os.fspath(word) for word in argv]
        label = label or Path(words[0]).name
        late = UserError(f"{label} did not finish within {min(limit, self._seconds):g} s.")
        if (timeout := min(limit, self.time_left)) <= 0:
            raise late
        try:
            done = await self._root.run([*self._wrapper, *words], env=env, timeout=timeout)
        except OSError as error:
            raise UserError(f"{label} could not be run: {error}") from None
        if done.timed_out:
            raise late
        if done.code != 0:
            said = _quotable(done.stderr) or _quotable(done.stdout)
            raise UserError(f"{label} failed: {said or f'it exited with status {done.code}.'}")
        return done


def _quotable(output: str) -> str:
    return clean(output[-_MAX_QUOTE:]).strip()
