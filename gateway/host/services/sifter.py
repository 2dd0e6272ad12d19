"""Searching and excerpting output in helper processes, where no pattern can stall the host."""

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
from gateway.host.children import Child, Command, Nursery
from gateway.host.errors import HostError
from gateway.host.news import News
from gateway.host.pipes import Feed, Source
from gateway.host.services import sift

_MOST_HELPERS = 64
_PATIENCE = 25.0
# Read now, as an upgrade may replace the file.
_PROGRAM = Path(sift.__file__).read_text("utf-8")


class Sifter:
    """One helper. It takes one job at a time."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._answer = bytearray()
        self._news = News()
        self._input, self._output = Feed(child.stdin), Source(child.stdout, self._take)
        child.stderr.close()
        child.exited.add_done_callback(lambda _: self._news.announce())

    async def search(self, data: bytes, pattern: str, *, past: bool = False) -> str | None:
        """Add to the stream that this helper is searching, and return the match, if any."""
        match: str | None = (await self._ask("search", data, pattern=pattern, past=past))["match"]
        return match

    async def excerpt(
        self, data: bytes, lines: int, head: bool, pattern: str | None
    ) -> dict[str, Any]:
        return await self._ask("excerpt", data, lines=lines, head=head, pattern=pattern)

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
        await self._news.until(lambda: self._answer.endswith(b"\n") or exited.done(), _PATIENCE)
        if not self._answer.endswith(b"\n"):
            if exited.done() and exited.result() != -signal.SIGVTALRM:
                raise HostError(f"the log reader ended with status {exited.result()}", "internal")
            message = f"the pattern is too slow: it gets {sift.CPU_SECONDS} s of processor time"
            raise HostError(message, "slow_pattern")
        answer: dict[str, Any] = json.loads(self._answer)
        if "error" in answer:
            raise HostError(f"the pattern is not valid: {answer['error']}", "bad_request")
        return answer

    def _take(self, data: bytes) -> None:
        self._answer += data
        self._news.announce()


class Sifters:
    def __init__(self, nursery: Nursery, scope: str) -> None:
        self._nursery, self._scope = nursery, scope
        self._hired: set[Sifter] = set()
        # Some interpreters cannot start without their library path.
        self._command = Command(
            [sys.executable, "-S", "-P", "-Wignore", "-c", _PROGRAM],
            "/",
            dict(os.environ),
        )

    @asynccontextmanager
    async def hire(self) -> AsyncIterator[Sifter]:
        if len(self._hired) >= _MOST_HELPERS:
            raise HostError(f"{_MOST_HELPERS} logs are already being searched", "busy")
        sifter = Sifter(self._nursery.start(self._command, tree.new_marker(self._scope)))
        self._hired.add(sifter)
        try:
            yield sifter
        finally:
            self._hired.discard(sifter)
            await sifter.close()

    async def close(self) -> None:
        await asyncio.gather(*(sifter.close() for sifter in self._hired))
