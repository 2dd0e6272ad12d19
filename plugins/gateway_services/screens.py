"""Rendering a terminal's output. Any but the shortest is drawn in a process of its own."""

import asyncio
import base64
import json
import os
import sys
from contextlib import suppress
from typing import TypedDict

from gateway.api import Screen, ScreenSpan, UserError

Rows = list[list[ScreenSpan]]

_MAX_IN_PROCESS = 1536  #: Bytes of output.
_DRAW_TIMEOUT = 20.0


class _Terminal(TypedDict):
    """What the worker reads from stdin. A gateway that is being upgraded still sends this."""

    output: str  #: In base64.
    columns: int
    rows: int


class Screens:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        #: A page that polls asks for the same screen again and again.
        self._last: tuple[_Terminal | None, Rows] = (None, [])

    async def render(self, output: bytes, columns: int, rows: int) -> Rows:
        terminal = _Terminal(output=base64.b64encode(output).decode(), columns=columns, rows=rows)
        if len(output) <= _MAX_IN_PROCESS:
            return _draw(terminal)
        try:
            async with asyncio.timeout(_DRAW_TIMEOUT), self._lock:
                if self._last[0] != terminal:
                    self._last = terminal, await _draw_in_worker(terminal)
                return self._last[1]
        except TimeoutError:
            raise UserError(f"The screen was not drawn within {_DRAW_TIMEOUT:g} s.") from None


def _draw(terminal: _Terminal) -> Rows:
    screen = Screen(terminal["columns"], terminal["rows"])
    screen.feed(base64.b64decode(terminal["output"]))
    return screen.spans()


async def _draw_in_worker(terminal: _Terminal) -> Rows:
    pipe = asyncio.subprocess.PIPE
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
    )
    try:
        output, _ = await worker.communicate(json.dumps(terminal).encode())
    finally:
        with suppress(ProcessLookupError):
            worker.kill()
    if worker.returncode:
        raise UserError("The screen could not be drawn. The gateway's log says why.")
    rows: Rows = json.loads(output)
    return rows


if __name__ == "__main__":
    os.nice(5)
    json.dump(_draw(json.load(sys.stdin)), sys.stdout)
