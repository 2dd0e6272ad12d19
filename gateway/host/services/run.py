"""One process of a service, however it is connected: by terminal, by pipes or not at all."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.host import paths
from gateway.host.children import Root, Spawner
from gateway.host.errors import HostError, SpawnFailed
from gateway.host.handover import SavedPipes, SavedRun
from gateway.host.keys import key_bytes
from gateway.host.peer import Peer
from gateway.host.pipes import PipeWriter, ThrottledReader, reopen
from gateway.host.services import shell
from gateway.host.services.log import Log
from gateway.host.services.record import Record
from gateway.host.services.search_workers import SearchWorkers
from gateway.host.services.spec import Spec
from gateway.host.terminal import Terminal, Terminals
from gateway.host.tree import ProcessScanner, Tree, detached_scope, is_alive, new_marker


@dataclass(frozen=True, slots=True)
class Run:
    root: Root
    terminal: Terminal | None = None
    stdin: PipeWriter | None = None
    stdout: ThrottledReader | None = None
    #: For a root that is not our child: looks whether it has ended, as no signal will say so.
    poll: Callable[[], None] = lambda: None

    async def send(self, text: str, keys: Sequence[str]) -> None:
        data = text.encode(errors="replace")
        if self.terminal:
            data += b"".join(map(self.terminal.key, keys))
            self.terminal.check_lines(data)
            self.terminal.input.offer(data)
            self.terminal.note_typed(data)
            return
        if self.stdin is None or self.stdin.closed:
            raise HostError("the service has no stdin", "no_stdin")
        # A pipe has no line discipline to give these three keys their meaning.
        meant = {"enter": b"\n", "ctrl-c": b"", "ctrl-d": b""}
        data += b"".join(meant.get(key, key_bytes(key)) for key in keys)
        self.stdin.offer(data, last="ctrl-d" in keys)
        if "ctrl-c" in keys:
            await self.root.tree.signal(signal.SIGINT)

    def close(self) -> None:
        if self.terminal:
            self.terminal.close()
        if self.stdin and self.stdout:
            self.stdin.close()
            self.stdout.finish()


class RunFactory:
    """Starts the processes of services, or adopts those of an earlier host."""

    def __init__(
        self, state_dir: Path, scanner: ProcessScanner, spawner: Spawner, terminals: Terminals
    ) -> None:
        self._scope = paths.fingerprint(state_dir)
        self._scanner, self._spawner, self._terminals = scanner, spawner, terminals
        self.search_workers = SearchWorkers(spawner, self._scope)

    def marker(self, spec: Spec) -> str:
        return new_marker(self._scope_of(spec))

    def start(
        self,
        record: Record,
        environment: Mapping[str, str],
        log: Log,
        sink: Callable[[bytes], None],
    ) -> Run:
        spec, marker = record.spec, record.marker
        if spec.in_terminal:
            terminal = self._terminals.start(shell.through_shell(spec, environment), marker, sink)
            return Run(terminal.root, terminal)
        command = shell.direct(spec, environment)
        if not spec.detached:
            child = self._spawner.start(command, marker, merged=True)
            return Run(
                child, stdin=PipeWriter(child.stdin), stdout=ThrottledReader(child.stdout, sink)
            )
        try:
            output = log.open()
        except OSError as error:
            raise SpawnFailed(f"cannot open the log: {error}") from error
        try:
            return Run(self._spawner.start_on(command, marker, subprocess.DEVNULL, output))
        finally:
            os.close(output)

    def owns(self, record: Record) -> bool:
        """A copy of a state directory has another scope, and leaves the original's work alone."""
        return record.marker.startswith(self._scope_of(record.spec))

    def adopt(self, record: Record) -> Run:
        """Take over what an earlier host started. Its exit code cannot be known."""
        ours = self.owns(record)
        process = record.find_root() if ours else None
        tree = Tree(self._scanner, record.marker if ours else self.marker(record.spec), process)
        exited: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()

        def poll() -> None:
            if not (exited.done() or (process and is_alive(process))):
                exited.set_result(None)

        poll()
        return Run(Root(record.pid or 0, record.born, tree, exited), poll=poll)

    def hand_over(self, run: Run) -> SavedRun:
        pipes, terminal = None, run.terminal.hand_over() if run.terminal else None
        if run.stdin and run.stdout:
            pipes = SavedPipes(run.stdin.hand_over(), run.stdout.hand_over())
        return SavedRun(self._spawner.is_child(run.root.pid), pipes, terminal)

    def take_over(
        self,
        saved: SavedRun,
        record: Record,
        sink: Callable[[bytes], None],
        peers: Mapping[int, Peer],
    ) -> Run:
        if not (saved.is_child and record.pid):
            return self.adopt(record)
        root = self._spawner.take_over(record.pid, record.marker)
        if saved.terminal:
            return Run(root, self._terminals.take_over(saved.terminal, root, sink, peers))
        if pipes := saved.pipes:
            stdout = ThrottledReader(reopen(pipes.stdout, "rb"), sink)
            return Run(root, stdin=PipeWriter.take_over(pipes.stdin), stdout=stdout)
        return Run(root)

    def _scope_of(self, spec: Spec) -> str:
        return detached_scope(self._scope) if spec.detached else self._scope
