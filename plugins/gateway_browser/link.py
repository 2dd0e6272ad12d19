"""The gateway's end of the line to a browser's service."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Any

from gateway.api import UserError
from gateway_browser.view import View

ENDPOINT = "endpoint.json"
READY = "The browser is ready"
LONGEST_LINE = 4 * 2**20
TIMEOUT = 30.0


async def ask(folder: Path, command: dict[str, Any]) -> View:
    request = json.dumps({"command": command, "timeout": TIMEOUT})
    try:
        async with asyncio.timeout(TIMEOUT + 5):
            endpoint = json.loads(await asyncio.to_thread((folder / ENDPOINT).read_text))
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", endpoint["port"], limit=LONGEST_LINE
            )
            with contextlib.closing(writer):
                writer.write(f"{endpoint['token']}\n{request}\n".encode())
                reply = json.loads(await reader.readline())
    except (OSError, ValueError):
        raise UserError("The browser did not answer. Stop it, and start it again.") from None
    if "error" in reply:
        raise UserError(reply["error"])
    return View.model_validate(reply["view"])
