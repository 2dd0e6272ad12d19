"""One agent process, from its start until it is forgotten."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace

from gateway.host.children import Child, Command, Root
from gateway.host.errors import HostError
from gateway.host.limits import Limits
from gateway.host.orphans import ORPHAN_GRACE
from gateway.host.pipes import Feed, Source, Tail
from gateway.host.records import Record
from gateway.host.results import Cause, Exit, LaunchInfo, Output
from gateway.host.spool import Spool
from gateway.host.teletype import Teletype
from gateway.host.terminal import Terminals
from gateway.host.tree import Tree

MAX_INPUT_BACKLOG = 16 << 20
_STDERR_CHARS = 8000
_LOST = Exit(code=None, signal=None, stderr="", cause="lost")

log = logging.getLogger(__name__)


class Launch:
    """Begins with `attach`, for a child of this host, or `inherit`, for one of an earlier host."""

    def __init__(self, record: Record, limits: Limits, on_exit: Callable[[], None]) -> None:
        self.record = record
        self.exit: Exit | None = None
        self._grace = limits.stop_grace
        self._on_exit = on_exit
        self._spool = Spool(record.directory, limits.spool_limit)
        self._tree: Tree | None = None
        self._stdin: Feed | Teletype | None = None
        self._last_seq: int | None = None
        self._news = asyncio.Event()
        self._stopping: asyncio.Future[Cause] = asyncio.get_running_loop().create_future()
        self._life: asyncio.Task[None] | None = None

    @property
    def info(self) -> LaunchInfo:
        alive = self.exit is None or bool(self.exit.survivors)
        return LaunchInfo(self.record.launch, self.record.pid, alive)

    @property
    def blocked(self) -> bool:
        """Whether the spool has stopped taking the child's output."""
        return not self._spool.flowing

    def attach(self, child: Child) -> None:
        self.record.note_start(child.pid, child.born)
        self._tree = child.tree
        self._stdin = Feed(child.stdin)
        self._begin(self._follow(child, self._stdin))

    def attach_terminal(self, terminals: Terminals, command: Command) -> None:
        self._stdin = Teletype(terminals, command, self.record.marker, self._take_output)
        root = self._stdin.terminal.root
        self.record.note_start(root.pid, root.born)
        self._tree = root.tree
        self._begin(self._follow_terminal(self._stdin))

    def inherit(self, orphans: Tree | None) -> None:
        self._tree = orphans
        exit = self.record.exit
        if exit is None or self._spool.end < self.record.output_size:
            exit = _LOST
        if orphans is None:
            self.exit = replace(exit, survivors=())
        else:
            self._begin(self._end_survivors(orphans, exit))

    def write(self, seq: int, lines: bytes) -> None:
        if self._stdin is None or (self._last_seq is not None and seq <= self._last_seq):
            return
        if self._stdin.backlog + len(lines) > MAX_INPUT_BACKLOG:
            message = f"launch {self.record.launch!r} has left {self._stdin.backlog} bytes unread"
            raise HostError(message, "input_full")
        self._last_seq = seq
        self._stdin.write(lines)

    async def wait_for_output(self, offset: int, trim: int, seconds: float) -> None:
        """Give up the output before `trim`, and wait until a read at `offset` has news."""
        # After a power cut, a spool can be shorter than what was once read from it.
        if offset > self._spool.end and self._stdin is not None:
            raise HostError(f"the output ends at {self._spool.end}, before {offset}", "bad_offset")
        self._spool.trim(min(trim, offset))
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while offset >= self._spool.end and self.exit is None:
                    await self._news.wait()

    def read(self, offset: int, limit: int) -> Output:
        data = self._spool.read(offset, limit)
        end = offset + len(data)
        return Output(data, end, self.exit if end >= self._spool.end else None)

    async def stop(self, cause: Cause) -> Exit:
        """End the tree, or join the teardown under way, or try its survivors again."""
        if not self._stopping.done():
            self._stopping.set_result(cause)
        if self.exit and self.exit.survivors and self._tree and self._life and self._life.done():
            self._begin(self._end_survivors(self._tree, self.exit))
        if self._life:
            await asyncio.shield(self._life)
        assert self.exit is not None
        return self.exit

    async def delete(self) -> None:
        self._spool.close()
        await asyncio.to_thread(self.record.delete)

    def _begin(self, life: Coroutine[None, None, None]) -> None:
        self._life = asyncio.create_task(life)
        self._life.add_done_callback(self._log_failure)

    def _log_failure(self, life: asyncio.Task[None]) -> None:
        if not life.cancelled() and (error := life.exception()):
            log.error("the cleanup of launch %r failed", self.record.launch, exc_info=error)

    async def _follow(self, child: Child, stdin: Feed) -> None:
        tail = Tail(4 * _STDERR_CHARS)
        stdout, stderr = Source(child.stdout, self._take_output), Source(child.stderr, tail.append)
        self._spool.on_flow = stdout.set_flowing

        exit = await self._outlive(child)
        stdin.close()
        stdout.finish()
        stderr.finish()
        self._publish(replace(exit, stderr=bytes(tail).decode(errors="replace")[-_STDERR_CHARS:]))

    async def _follow_terminal(self, teletype: Teletype) -> None:
        self._spool.on_flow = teletype.terminal.output.set_flowing
        exit = await self._outlive(teletype.terminal.root, hang_up=True)
        teletype.close(ended=exit.cause == "exited", status=exit.code)
        self._publish(exit)

    async def _outlive(self, root: Root, *, hang_up: bool = False) -> Exit:
        """Wait for the root's exit or an order to stop, and then end the tree."""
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
        self._wake_readers()

    def _publish(self, exit: Exit) -> None:
        if exit.survivors:
            log.error("launch %r outlasted SIGKILL: %s", self.record.launch, exit.survivors)
        self.exit = exit
        self.record.note_exit(exit, self._spool.end)
        self._wake_readers()
        self._on_exit()

    def _wake_readers(self) -> None:
        self._news.set()
        self._news.clear()
