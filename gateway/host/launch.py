"""One agent process, from its start until it is forgotten."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from typing import IO

from gateway.host.children import Child, Command, Root, Spawner
from gateway.host.errors import HostError
from gateway.host.handover import SavedLaunch, SavedPipes
from gateway.host.limits import Limits
from gateway.host.notifier import Notifier
from gateway.host.orphans import ORPHAN_GRACE
from gateway.host.peer import Peer
from gateway.host.pipes import PipeReader, PipeWriter, TailBuffer, reopen
from gateway.host.records import Record
from gateway.host.results import Cause, Exit, LaunchInfo, Output
from gateway.host.spool import Spool
from gateway.host.terminal import Terminals
from gateway.host.terminal_adapter import TerminalAdapter
from gateway.host.tree import Tree

MAX_INPUT_BACKLOG = 16 << 20
_BATCH_DELAY = 0.05
_STDERR_CHARS = 8000
_INHERITED_EXIT_TIMEOUT = 4.0
_LOST = Exit(code=None, signal=None, stderr="", cause="lost")

log = logging.getLogger(__name__)


class Launch:
    """Begins with `attach` for a new child, `inherit` for an earlier host's, or `take_over`."""

    def __init__(self, record: Record, limits: Limits, on_exit: Callable[[], None]) -> None:
        self.record = record
        self.exit: Exit | None = None
        self.persistent = False  #: It runs on however long no gateway does.
        self.batched: tuple[bytes, ...] = ()  #: Lines that begin so wake no reader at once.
        self._grace = limits.stop_grace
        self._on_exit = on_exit
        self._spool = Spool(record.directory, limits.spool_limit)
        self._root: Root | None = None
        self._tree: Tree | None = None
        self._stdin: PipeWriter | TerminalAdapter | None = None
        self._readers: tuple[PipeReader, ...] = ()
        self._stderr = TailBuffer(4 * _STDERR_CHARS)
        self._last_seq: int | None = None
        self._changed = Notifier()
        self._stopping: asyncio.Future[Cause] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None

    @property
    def info(self) -> LaunchInfo:
        alive = self.exit is None or bool(self.exit.survivors)
        return LaunchInfo(self.record.launch, self.record.pid, alive)

    @property
    def blocked(self) -> bool:
        """Whether the spool has stopped taking the child's output."""
        return not self._spool.flowing

    @property
    def spool_error(self) -> str | None:
        """Why the child, if it is alive, has to wait for the disk."""
        return None if self.exit else self._spool.error

    @property
    def steady(self) -> bool:
        """Whether it simply runs or has ended, with no teardown under way."""
        if self._task is None or self._task.done():
            return True
        return bool(self._root and not (self._root.exited.done() or self._stopping.done()))

    def attach(self, child: Child) -> None:
        self.record.note_start(child.pid, child.born)
        self._use_pipes(child, PipeWriter(child.stdin), child.stdout, child.stderr)

    def attach_terminal(self, terminals: Terminals, command: Command) -> None:
        open_terminal = partial(terminals.start, command, self.record.marker)
        adapter = TerminalAdapter(open_terminal, self._take_output)
        self.record.note_start(adapter.terminal.root.pid, adapter.terminal.root.born)
        self._use_terminal(adapter)

    def hand_over(self) -> SavedLaunch:
        stdin, pipes, adapter = None if self.exit else self._stdin, None, None
        if isinstance(stdin, PipeWriter):
            pipes = SavedPipes(stdin.hand_over(), *(r.hand_over() for r in self._readers))
        elif stdin:
            adapter = stdin.hand_over()
        return SavedLaunch(
            record=replace(self.record, exit=self.exit),
            persistent=self.persistent,
            last_seq=self._last_seq,
            spool=self._spool.hand_over(),
            stderr=self._stderr.hand_over(),
            pipes=pipes,
            adapter=adapter,
        )

    def take_over(
        self, saved: SavedLaunch, spawner: Spawner, terminals: Terminals, peers: Mapping[int, Peer]
    ) -> None:
        record = self.record
        self.exit, self.persistent, self._last_seq = record.exit, saved.persistent, saved.last_seq
        self._stderr.take_over(saved.stderr)
        if pipes := saved.pipes:
            root = spawner.take_over(record.pid, record.marker)
            outputs = reopen(pipes.stdout, "rb"), reopen(pipes.stderr, "rb")
            self._use_pipes(root, PipeWriter.take_over(pipes.stdin), *outputs)
        elif saved.adapter:
            root = spawner.take_over(record.pid, record.marker)
            open_terminal = partial(terminals.take_over, saved.adapter.terminal, root, peers=peers)
            adapter = TerminalAdapter(open_terminal, self._take_output)
            adapter.take_over(saved.adapter)
            self._use_terminal(adapter)
        else:
            self._tree = spawner.tree(record.marker)
        self._spool.take_over(saved.spool)

    def inherit(self, orphans: Tree | None) -> None:
        self._tree = orphans
        exit = self.record.exit
        if exit is None or self._spool.end < self.record.output_size:
            exit = _LOST
        if orphans is None:
            self.exit = replace(exit, survivors=())
        else:
            self._start_task(self._end_survivors(orphans, exit))

    def write(self, seq: int, lines: bytes) -> None:
        if self._stdin is None or (self._last_seq is not None and seq <= self._last_seq):
            return
        if self._stdin.backlog + len(lines) > MAX_INPUT_BACKLOG:
            message = f"launch {self.record.launch!r} has left {self._stdin.backlog} bytes unread"
            raise HostError(message, "input_full")
        self._last_seq = seq
        self._stdin.write(lines)

    async def wait_for_output(self, offset: int, trim: int, seconds: float) -> None:
        """Give up the output before `trim`, and wait for output at `offset` or for the exit."""
        # After a power cut, a spool can be shorter than what was once read from it.
        if offset > self._spool.end and self._stdin is not None:
            raise HostError(f"the output ends at {self._spool.end}, before {offset}", "bad_offset")
        if self._stdin is None:  # An inherited launch must not pass for one that is merely quiet.
            seconds = max(seconds, _INHERITED_EXIT_TIMEOUT)
        self._spool.trim(min(trim, offset))
        await self._changed.wait_for(lambda: offset < self._spool.end or self.exit, seconds)

    def read(self, offset: int, limit: int) -> Output:
        data = self._spool.read(offset, limit)
        end = offset + len(data)
        return Output(
            data, end, self.exit if end >= self._spool.end else None, self._spool.written_at
        )

    async def stop(self, cause: Cause) -> Exit:
        """End the tree, or join the teardown under way, or try its survivors again."""
        if not self._stopping.done():
            self._stopping.set_result(cause)
        if self.exit and self.exit.survivors and self._tree and self.steady:
            self._start_task(self._end_survivors(self._tree, self.exit))
        if self._task:
            await asyncio.shield(self._task)
        assert self.exit is not None
        return self.exit

    async def delete(self) -> None:
        self._spool.close()
        await asyncio.to_thread(self.record.delete)

    def _start_task(self, work: Coroutine[None, None, None]) -> None:
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(self._log_failure)

    def _log_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("the cleanup of launch %r failed", self.record.launch, exc_info=error)

    def _use_pipes(
        self, root: Root, stdin: PipeWriter, stdout: IO[bytes], stderr: IO[bytes]
    ) -> None:
        self._root, self._tree, self._stdin = root, root.tree, stdin
        output = PipeReader(stdout, self._take_output)
        self._readers = output, PipeReader(stderr, self._stderr.append)
        self._spool.on_flow = output.set_flowing
        self._start_task(self._run_on_pipes(root, stdin))

    def _use_terminal(self, adapter: TerminalAdapter) -> None:
        root = adapter.terminal.root
        self._root, self._tree, self._stdin = root, root.tree, adapter
        self._spool.on_flow = adapter.terminal.output.set_flowing
        self._start_task(self._run_in_terminal(adapter))

    async def _run_on_pipes(self, root: Root, stdin: PipeWriter) -> None:
        exit = await self._supervise(root)
        stdin.close()
        for reader in self._readers:
            reader.finish()
        stderr = bytes(self._stderr).decode(errors="replace")[-_STDERR_CHARS:]
        self._publish(replace(exit, stderr=stderr))

    async def _run_in_terminal(self, adapter: TerminalAdapter) -> None:
        exit = await self._supervise(adapter.terminal.root, hang_up=True)
        adapter.close(ended=exit.cause == "exited", status=exit.code)
        self._publish(exit)

    async def _supervise(self, root: Root, *, hang_up: bool = False) -> Exit:
        """Wait for the root's exit or a request to stop, and then end the tree."""
        await asyncio.wait([root.exited, self._stopping], return_when=asyncio.FIRST_COMPLETED)
        if root.exited.done():
            cause: Cause = "exited"
            survivors = await root.tree.end(ORPHAN_GRACE)
        else:
            cause = self._stopping.result()
            if hang_up:  # An interactive shell ignores TERM.
                await root.tree.signal(signal.SIGHUP)
            survivors = await root.tree.end(self._grace)
        status = await root.status()
        code, signum = (None, -status) if status is not None and status < 0 else (status, None)
        return Exit(code, signum, "", cause, survivors)

    async def _end_survivors(self, tree: Tree, exit: Exit) -> None:
        self._publish(replace(exit, survivors=await tree.end(ORPHAN_GRACE)))

    def _take_output(self, data: bytes) -> None:
        self._spool.append(data)
        if self.batched and all(line.startswith(self.batched) for line in data.splitlines()):
            self._changed.notify_within(_BATCH_DELAY)
        else:
            self._changed.notify_all()

    def _publish(self, exit: Exit) -> None:
        if exit.survivors:
            log.error("launch %r outlasted SIGKILL: %s", self.record.launch, exit.survivors)
        self.exit = exit
        self.record.note_exit(exit, self._spool.end)
        self._changed.notify_all()
        self._on_exit()
