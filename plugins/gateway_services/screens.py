"""Rendering a terminal's output. Any but the shortest is drawn in a process of its own."""

import asyncio
import base64
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gateway.api import Screen, UserError

Rows = list[list[dict[str, Any]]]

_DRAWN_HERE = 2048
_PATIENCE = 20.0


class Screens:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        #: A page that polls asks for the same screen again and again.
        self._last: tuple[Mapping[str, Any], Rows] = ({}, [])

    async def render(self, terminal: Mapping[str, Any]) -> Rows:
        if len(terminal["output"]) <= _DRAWN_HERE:
            return _draw(terminal)
        try:
            async with asyncio.timeout(_PATIENCE), self._turn:
                if self._last[0] != terminal:
                    self._last = terminal, await _draw_elsewhere(terminal)
                return self._last[1]
        except TimeoutError:
            raise UserError(f"The screen was not drawn within {_PATIENCE:g} s.") from None


def _draw(terminal: Mapping[str, Any]) -> Rows:
    screen = Screen(terminal["columns"], terminal["rows"])
    screen.feed(base64.b64decode(terminal["output"]))
    return screen.spans()


async def _draw_elsewhere(terminal: Mapping[str, Any]) -> Rows:
    pipe = asyncio.subprocess.PIPE
    helper = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
    )
    try:
        output, _ = await helper.communicate(json.dumps(terminal).encode())
    finally:
        with suppress(ProcessLookupError):
            helper.kill()
    if helper.returncode:
        raise UserError("The screen could not be drawn. The gateway's log says why.")
    rows: Rows = json.loads(output)
    return rows


if __name__ == "__main__":
    os.nice(5)
    json.dump(_draw(json.load(sys.stdin)), sys.stdout)
