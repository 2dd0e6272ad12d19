"""Starting children and learning of their exits, with no thread and no polling."""

import asyncio
import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import psutil

from gateway.host.errors import SpawnFailed
from gateway.host.tree import MARKER, ProcessScanner, Tree

EXIT_TIMEOUT = 1.0


@dataclass(frozen=True, slots=True)
class Command:
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Root:
    """The first process of a tree."""

    pid: int
    born: float
    """When the process was created, which tells it from a later one with its pid."""
    tree: Tree
    exited: asyncio.Future[Any]
    """Its exit code, or its signal negated, or None if it was another host's child."""

    async def status(self) -> int | None:
        """After a teardown, return what `exited` holds, or None if no exit is seen in time."""
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=EXIT_TIMEOUT)
        return self.exited.result() if self.exited.done() else None


@dataclass(frozen=True, slots=True)
class Child(Root):
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


class Spawner:
    """Starts all of this process's children, and is the only one to reap them."""

    def __init__(self, scanner: ProcessScanner, env: Mapping[str, str]) -> None:
        """Each command's own environment goes on top of `env`."""
        self._scanner, self._env = scanner, env
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, asyncio.Future[int | None]] = {}
        # A `Popen` that is dropped without its status would reap the child itself.
        self._started: dict[int, subprocess.Popen[bytes]] = {}
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def start(self, command: Command, marker: str, *, merged: bool = False) -> Child:
        """Start a command on pipes. If `merged`, its `stderr` is its `stdout`."""
        pipe, errors = subprocess.PIPE, subprocess.STDOUT if merged else subprocess.PIPE
        process, root = self._start(command, marker, stdin=pipe, stdout=pipe, stderr=errors)
        assert process.stdin and process.stdout
        pipes = process.stdin, process.stdout, process.stderr or process.stdout
        return Child(root.pid, root.born, root.tree, root.exited, *pipes)

    def start_on(
        self, command: Command, marker: str, stdin: int, output: int, *, terminal: bool = False
    ) -> Root:
        """Start a command on descriptors. With `terminal`, `stdin` is its controlling terminal."""
        # One system call takes no lock, so it is safe between fork and exec despite our threads.
        set_terminal = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0) if terminal else None
        streams = {"stdin": stdin, "stdout": output, "stderr": output}
        return self._start(command, marker, preexec_fn=set_terminal, **streams)[1]

    def is_child(self, pid: int) -> bool:
        return pid in self._running

    def tree(self, marker: str) -> Tree:
        """Return what may be left of a tree whose root has ended."""
        return Tree(self._scanner, marker, None)

    def take_over(self, pid: int, marker: str) -> Root:
        """Watch a child from before an upgrade. All must be known before the event loop runs."""
        if not self._running:  # One that ended during the exec sends no further signal.
            self._loop.call_soon(self._reap)
        return self._watch(pid, marker)

    def _start(
        self, command: Command, marker: str, **options: Any
    ) -> tuple[subprocess.Popen[bytes], Root]:
        """Every child leads a new session."""
        try:
            process = subprocess.Popen(
                command.argv,
                bufsize=0,
                cwd=command.cwd,
                env={**self._env, **command.env, MARKER: marker},
                start_new_session=True,
                **options,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise SpawnFailed(_explain(command, error)) from error
        self._started[process.pid] = process
        return process, self._watch(process.pid, marker)

    def _watch(self, pid: int, marker: str) -> Root:
        self._running[pid] = exited = self._loop.create_future()
        root, born = None, 0.0
        with suppress(psutil.Error, OSError):  # The marker finds the root without this.
            root = psutil.Process(pid)
            born = root.create_time()
        return Root(pid, born, Tree(self._scanner, marker, root), exited)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = reaped[0], os.waitstatus_to_exitcode(reaped[1])
                if process := self._started.pop(pid, None):
                    process.returncode = code
                if pid in self._running:  # As pid 1 of a container, we also inherit orphans.
                    self._running.pop(pid).set_result(code)


def _explain(command: Command, error: Exception) -> str:
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror
        if error.filename == command.cwd:
            cause = f"working directory {command.cwd!r}: {cause}"
    return f"cannot start {command.argv[0]!r}: {cause}"
