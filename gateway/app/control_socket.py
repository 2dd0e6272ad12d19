"""The operator's Unix socket: one line of JSON asks, and one line answers.

While the config file is broken, each answer also has `config_error`: a command that only calls the
gateway does not read the file itself.
"""

import asyncio
import json
import logging
import os
import socket
from pathlib import Path

from gateway.app.reloading import Reloader
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, describe
from gateway.contract.extension import StoreError, UserError
from gateway.host.paths import socket_path
from gateway.hosts.client import HostError
from gateway.plugins.extensions import Extensions

log = logging.getLogger(__name__)

_MAX_REQUEST = 4 * 2**20
_REQUEST_TIMEOUT = 10.0


class ControlSocket:
    def __init__(
        self, state_dir: Path, extensions: Extensions, reloader: Reloader, redact: Redactor
    ) -> None:
        self._extensions, self._reloader, self._redact = extensions, reloader, redact
        self._path = socket_path(state_dir, "control")
        self._tasks = Tasks()
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        if self._server:
            return
        self._path.unlink(missing_ok=True)  # We hold the lock, so the last owner is dead.
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(os.fspath(self._path))
        self._path.chmod(0o600)
        self._server = await asyncio.start_unix_server(
            self._accept, sock=listener, limit=_MAX_REQUEST
        )

    async def close(self) -> None:
        if self._server:
            self._server.close()
            self._path.unlink(missing_ok=True)
        await self._tasks.drain(0.1)
        await self._tasks.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.spawn(self._serve(reader, writer), "operator request")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            answer = await self._answer(reader)
            if self._reloader.error:
                answer["config_error"] = self._reloader.error
            reply = json.dumps(answer, default=str)
            writer.write(self._redact(reply).encode() + b"\n")
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                await writer.drain()
        except (ConnectionError, TimeoutError):
            pass
        finally:
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader) -> dict[str, object]:
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                request = json.loads(await reader.readline())
            name, params = str(request["op"]), request.get("params", {})
        except (ValueError, TypeError, KeyError, RecursionError):
            return {"error": 'Expected one line of JSON, at most 4 MiB: {"op": ..., "params": ...}'}
        try:
            return {"result": await self._extensions.perform(name, params)}
        except (UserError, StoreError, HostError) as error:
            return {"error": str(error)}
        except Exception as error:
            log.exception("the operation %s failed", name)
            return {"error": f"{name} failed: {describe(error)}"}
