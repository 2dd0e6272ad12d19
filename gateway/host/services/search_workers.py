"""Searching and excerpting output in worker processes, where no pattern can stall the host."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from gateway.host import tree, wire
from gateway.host.children import Child, Command, Spawner
from gateway.host.errors import HostError
from gateway.host.notifier import Notifier
from gateway.host.pipes import PipeReader, PipeWriter
from gateway.host.services import text_search

_MAX_WORKERS = 64
_JOB_TIMEOUT = 25.0
# The worker's source is read now, as an upgrade may replace the file.
_PROGRAM = Path(text_search.__file__).read_text("utf-8")


class SearchWorker:
    """One worker. It takes one job at a time."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._answer = bytearray()
        self._changed = Notifier()
        self._input, self._output = (
            PipeWriter(child.stdin),
            PipeReader(child.stdout, self._on_output),
        )
        child.stderr.close()
        child.exited.add_done_callback(lambda _: self._changed.notify_all())

    async def search(self, data: bytes, pattern: str, *, past: bool = False) -> str | None:
        """Add to the stream that this worker is searching, and return the match, if any."""
        match: str | None = (await self._ask("search", data, pattern=pattern, past=past))["match"]
        return match

    async def excerpt(
        self, data: bytes, lines: int, head: bool, pattern: str | None
    ) -> text_search.Excerpt:
        answer = await self._ask("excerpt", data, lines=lines, head=head, pattern=pattern)
        return {"text": answer["text"], "truncated": answer["truncated"]}

    async def close(self) -> None:
        self._input.close()
        self._output.finish()
        if not self._child.exited.done():  # Until it is reaped, its pid is its own.
            with suppress(psutil.Error):
                tree.send(psutil.Process(self._child.pid), signal.SIGKILL)
            await self._child.status()

    async def _ask(self, job: str, data: bytes, **fields: object) -> dict[str, Any]:
        exited = self._child.exited
        self._answer.clear()
        self._input.write(wire.encode({"job": job, **fields}, data))
        await self._changed.wait_for(
            lambda: self._answer.endswith(b"\n") or exited.done(), _JOB_TIMEOUT
        )
        if not self._answer.endswith(b"\n"):
            if exited.done() and exited.result() != -signal.SIGVTALRM:
                raise HostError(f"the log reader ended with status {exited.result()}", "internal")
            message = (
                f"the pattern is too slow: it gets {text_search.CPU_SECONDS} s of processor time"
            )
            raise HostError(message, "slow_pattern")
        answer: dict[str, Any] = json.loads(self._answer)
        if "error" in answer:
            raise HostError(f"the pattern is not valid: {answer['error']}", "bad_request")
        return answer

    def _on_output(self, data: bytes) -> None:
        self._answer += data
        self._changed.notify_all()


class SearchWorkers:
    """Starts a worker for each search, up to a limit."""

    def __init__(self, spawner: Spawner, scope: str) -> None:
        self._spawner, self._scope = spawner, scope
        self._running: set[SearchWorker] = set()
        # Some interpreters cannot start without their library path.
        self._command = Command(
            [sys.executable, "-S", "-P", "-Wignore", "-c", _PROGRAM],
            "/",
            dict(os.environ),
        )

    @asynccontextmanager
    async def start(self) -> AsyncIterator[SearchWorker]:
        if len(self._running) >= _MAX_WORKERS:
            raise HostError(f"{_MAX_WORKERS} logs are already being searched", "busy")
        worker = SearchWorker(self._spawner.start(self._command, tree.new_marker(self._scope)))
        self._running.add(worker)
        try:
            yield worker
        finally:
            self._running.discard(worker)
            await worker.close()

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for worker in self._running))
