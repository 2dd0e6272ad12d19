"""The gateway's side of the connection to a browser's service, and what is sent over it."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Required, TypedDict

from gateway.api import UserError
from gateway_browser.view import View

ENDPOINT = "endpoint.json"
READY = "The browser is ready"
MAX_LINE = 4 * 2**20
TIMEOUT = 30.0


class BrowserCommand(TypedDict, total=False):
    """The tool's arguments, and two more. A browser of an earlier release may be reading this."""

    op: Required[str]
    url: str
    ref: str
    selector: str
    text: str
    key: str
    pixels: int
    expected: str | None  #: The address of the page on which the command was approved.
    path: str  #: Where a screenshot goes.


class Request(TypedDict):
    command: BrowserCommand
    timeout: float


async def send(folder: Path, command: BrowserCommand) -> View:
    request = json.dumps(Request(command=command, timeout=TIMEOUT))
    try:
        async with asyncio.timeout(TIMEOUT + 5):
            endpoint = json.loads(await asyncio.to_thread((folder / ENDPOINT).read_text))
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", endpoint["port"], limit=MAX_LINE
            )
            with contextlib.closing(writer):
                writer.write(f"{endpoint['token']}\n{request}\n".encode())
                reply = json.loads(await reader.readline())
    except (OSError, ValueError):
        raise UserError("The browser did not answer. Stop it, and start it again.") from None
    if "error" in reply:
        raise UserError(reply["error"])
    return View.model_validate(reply["view"])
