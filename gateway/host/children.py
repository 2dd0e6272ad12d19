"""Starting children and learning of their exits, with no thread and no polling."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

import psutil

from gateway.host.errors import SpawnFailed
from gateway.host.tree import MARKER, Census, Tree

EXIT_WAIT = 1.0


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Child:
    pid: int
    born: float
    tree: Tree
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]
    exited: asyncio.Future[int]
    """The root's exit code, or its signal negated."""

    async def status(self) -> int | None:
        """After a teardown, return what `exited` holds, or None if no exit is seen in time."""
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=EXIT_WAIT)
        return self.exited.result() if self.exited.done() else None


class Nursery:
    """Starts all of this process's children, and is the only one to reap them."""

    def __init__(self, census: Census) -> None:
        self._census = census
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def start(self, command: Command, marker: str) -> Child:
        """Start a command on pipes, as the leader of a new session."""
        try:
            process = subprocess.Popen(
                command.argv,
                bufsize=0,
                cwd=command.cwd,
                env={**command.env, MARKER: marker},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise SpawnFailed(_explain(command, error)) from error
        assert process.stdin and process.stdout and process.stderr
        exited: asyncio.Future[int] = self._loop.create_future()
        self._running[process.pid] = process, exited
        root, born = None, 0.0
        with suppress(psutil.Error, OSError):  # The marker still finds a root that hides.
            root = psutil.Process(process.pid)
            born = root.create_time()
        tree = Tree(self._census, marker, root)
        return Child(process.pid, born, tree, process.stdin, process.stdout, process.stderr, exited)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                if pid in self._running:  # As pid 1 of a container, we also inherit strangers.
                    process, exited = self._running.pop(pid)
                    process.returncode = os.waitstatus_to_exitcode(status)
                    exited.set_result(process.returncode)


def _explain(command: Command, error: OSError | ValueError) -> str:
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror
        if error.filename == command.cwd:
            cause = f"working directory {command.cwd!r}: {cause}"
    return f"cannot start {command.argv[0]!r}: {cause}"
