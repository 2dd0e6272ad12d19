"""The service that holds one browser: `python -m gateway_browser.server FOLDER PROGRAM`.

It takes one JSON command per connection on a loopback port. The port, and the token that keeps
pages and other users out, are in the folder's `endpoint.json`. The host stores this module's
name in each browser's spec, so the name must stay.
"""

import argparse
import asyncio
import contextlib
import hmac
import json
import os
import secrets
import shutil
import signal
import sys
from pathlib import Path

from playwright.async_api import BrowserContext, Error, async_playwright

from gateway.api import UserError
from gateway_browser import chromium
from gateway_browser.client import READY, SCREENSHOTS, Request
from gateway_browser.driver import Driver
from gateway_browser.exchange import ENDPOINT, MAX_LINE
from gateway_browser.view import View

_REQUEST_TIMEOUT = 10.0


class Server:
    def __init__(self, context: BrowserContext) -> None:
        self._context, self._driver = context, Driver(context)
        self._token = secrets.token_urlsafe(32)
        self._ended = asyncio.Event()
        self._stop_requested = False

    async def run(self, endpoint: Path) -> bool:
        """Serve until Chromium ends, and return whether that was asked for."""
        self._context.on("close", lambda _: self._ended.set())
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, self._stop)
        listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=MAX_LINE)
        address = {"port": listener.sockets[0].getsockname()[1], "token": self._token}
        await asyncio.to_thread(endpoint.write_text, json.dumps(address))
        print(READY, flush=True)
        await self._ended.wait()
        listener.close()
        await asyncio.to_thread(endpoint.unlink, missing_ok=True)
        with contextlib.suppress(Exception):  # Playwright's own process may be gone already.
            await self._context.close()
        return self._stop_requested

    def _stop(self) -> None:
        self._stop_requested = True
        self._ended.set()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            token = await asyncio.wait_for(reader.readline(), _REQUEST_TIMEOUT)
            if hmac.compare_digest(token.strip(), self._token.encode()):
                request = json.loads(await asyncio.wait_for(reader.readline(), _REQUEST_TIMEOUT))
                writer.write(json.dumps(await self._answer(request)).encode() + b"\n")

    async def _answer(self, request: Request) -> dict[str, object]:
        if request["command"]["op"] == "close":
            self._stop()
            return {"view": View(url="", title="").model_dump()}
        try:
            view = await self._driver.perform(request["command"], request["timeout"])
        except UserError as error:
            return {"error": str(error)}
        except (LookupError, TypeError, ValueError):  # A page can tamper with our script.
            return {"error": "The page could not be read. Try a screenshot."}
        return {"view": view.model_dump()}


async def serve(folder: Path, program: str, sandbox: bool, proxy: bool) -> str | None:
    """Return what went wrong, if anything."""
    await asyncio.to_thread(shutil.rmtree, folder / SCREENSHOTS, ignore_errors=True)
    async with async_playwright() as playwright:
        profile = folder / "profile"
        try:
            context = await chromium.launch(
                playwright, program, profile, sandbox=sandbox, proxy=proxy
            )
        except Error as error:
            return chromium.explain(error)
        asked = await Server(context).run(folder / ENDPOINT)
    return None if asked else "Chromium ended unexpectedly."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program")
    parser.add_argument("--no-sandbox", dest="sandbox", action="store_false")
    parser.add_argument("--proxy", action="store_true", help="use the one in HTTP_PROXY")
    os.umask(0o077)
    sys.exit(asyncio.run(serve(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
