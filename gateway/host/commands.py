"""One-off commands: run to the end or to a timeout, with nothing kept."""

import asyncio
from pathlib import Path

from gateway.host import paths
from gateway.host.children import Child, Command, Spawner
from gateway.host.errors import survivors_error
from gateway.host.pipes import PipeReader, PipeWriter, TailBuffer
from gateway.host.requests import Operation, Request, shutting_down
from gateway.host.results import MAX_OUTPUT
from gateway.host.tree import Tree, new_marker
from gateway.host.wire import Frame

COMMAND_GRACE = 0.5


class Commands:
    def __init__(self, state_dir: Path, spawner: Spawner) -> None:
        self._scope = paths.fingerprint(state_dir)
        self._spawner = spawner
        self._closing: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running: set[asyncio.Task[Frame]] = set()
        self._surviving_trees: list[Tree] = []
        self.operations = {"run": Operation(self._run)}

    @property
    def running(self) -> int:
        return len(self._running)

    async def close(self) -> list[int]:
        """Cut every command short, and return the pids that remain."""
        self._closing.set_result(None)
        await asyncio.gather(*self._running, return_exceptions=True)
        outcomes = await asyncio.gather(
            *(tree.end(COMMAND_GRACE) for tree in self._surviving_trees)
        )
        return [pid for survivors in outcomes for pid in survivors]

    async def run(self, command: Command, stdin: bytes, timeout: float) -> Frame:
        """Return the reply to a `run` request."""
        if self._closing.done():
            raise shutting_down()
        child = self._spawner.start(command, new_marker(self._scope))
        task = asyncio.create_task(self._collect(child, stdin, timeout))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await task

    async def _run(self, request: Request) -> Frame:
        return await self.run(request.command(), request.body, request.seconds("timeout"))

    async def _collect(self, child: Child, data: bytes, timeout: float) -> Frame:
        stdin, stdout, stderr = (
            PipeWriter(child.stdin),
            TailBuffer(MAX_OUTPUT),
            TailBuffer(MAX_OUTPUT),
        )
        readers = PipeReader(child.stdout, stdout.append), PipeReader(child.stderr, stderr.append)
        stdin.write(data, last=True)

        endings: list[asyncio.Future[int | None] | asyncio.Future[None]] = [
            child.exited,
            self._closing,
        ]
        ended, _ = await asyncio.wait(endings, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        survivors = await child.tree.end(COMMAND_GRACE)
        code = await child.status()

        stdin.close()
        for reader in readers:
            reader.finish()
        if survivors:
            self._surviving_trees.append(child.tree)
            raise survivors_error(survivors)
        output = bytes(stdout)
        header = {"code": code, "timed_out": not ended, "stdout_size": len(output)}
        return Frame(header, output + bytes(stderr))
