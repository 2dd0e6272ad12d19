"""The gateway's handle on its own host, which it starts, replaces and ends."""

import asyncio
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.host import files, wire
from gateway.host.errors import HostError, SpawnFailed, StaleController, UnknownLaunch
from gateway.host.results import CompletedProcess, Exit, HostInfo, LaunchInfo, Output
from gateway.hosts.connection import Connection, connect
from gateway.hosts.errors import ConnectionLost, HostUnavailable
from gateway.hosts.requests import REQUEST_TIMEOUT, Client
from gateway.hosts.supervision import end_hosts, end_orphans, wait_until_gone

__all__ = [
    "Client",
    "CompletedProcess",
    "Exit",
    "HostClient",
    "HostError",
    "HostInfo",
    "HostUnavailable",
    "LaunchInfo",
    "Output",
    "SpawnFailed",
    "StaleController",
    "UnknownLaunch",
    "stop_everything",
]

_STOP_ROUNDS = 3


class HostClient(Client):
    """The client of a state directory's host.

    A `controller` is a gateway: it displaces the previous one, and keeps the host open for as
    long as its process lives. Without `start`, the client only uses a host that already runs.
    """

    def __init__(self, state_dir: Path, *, controller: bool = False, start: bool = True) -> None:
        super().__init__()
        self._state_dir = Path(state_dir)
        self._controller = controller
        self._start = start
        self._generation: int | None = None
        self._lifecycle_lock = asyncio.Lock()
        self._shut_down = False

    async def file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        """Each `file.*` operation can be repeated, so it outlasts a replacement of the host."""
        try:
            return await self._file_request(op, fields, body)
        except HostError as error:
            if not (self._lifecycle_lock.locked() or isinstance(error, ConnectionLost)):
                raise
        async with self._lifecycle_lock:  # The replacement holds it until the new host is there.
            pass
        return await self._file_request(op, fields, body)

    async def _file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        """A host of the first release has no `file.*` operations, and runs them as a script."""
        try:
            return await super().file_request(op, fields, body)
        except HostError as error:
            if error.code != "unknown_op":
                raise
        script = [self.python, "-I", "-S", files.__file__]
        request = wire.encode({"op": op, **fields}, body)
        reply, output = await self._run(script, "/", {}, REQUEST_TIMEOUT, request)
        if reply["code"] != 0:
            said = output[reply["stdout_size"] :].decode(errors="replace").strip()
            raise HostError(f"`{op}` failed: {said[-300:] or 'it did not finish'}")
        header, _, data = output[: reply["stdout_size"]].partition(b"\n")
        return json.loads(header), data

    async def shutdown(self) -> None:
        """End the host and its children. This client then starts no host until `replace`."""
        self._shut_down = True
        if self._connecting:
            await asyncio.wait([self._connecting])
        async with self._lifecycle_lock:
            await self._end_host()

    async def replace(self) -> None:
        """End the host and its children, and start a new host once the old one is gone."""
        async with self._lifecycle_lock:
            await self._end_host()
            self._shut_down = False
            await self._open(start=True)

    async def _end_host(self) -> None:
        try:
            connection = await self._open(start=False)
        except HostUnavailable as error:
            if error.code != "not_running":
                raise
        else:
            with suppress(ConnectionLost):
                await connection.call("shutdown", {}, REQUEST_TIMEOUT)
            await wait_until_gone(connection.info.pid)
            await connection.close()
        await end_orphans(self._state_dir)

    async def _reconnect(self) -> Connection:
        async with self._lifecycle_lock:
            return await self._open(start=self._start and not self._shut_down)

    async def _open(self, *, start: bool) -> Connection:
        if not (self._connection and self._connection.is_open):
            hello = {"controller": os.getpid(), "generation": self._generation}
            self._connection = await connect(
                self._state_dir, hello if self._controller else {}, start=start
            )
            self._generation = self._connection.generation
        return self._connection


async def stop_everything(state_dir: Path) -> None:
    """End the host, answering or not, and every child, orphaned or not. Starts no host."""
    for _ in range(_STOP_ROUNDS):  # A host may have been starting just then.
        await end_hosts(state_dir)
        if await end_orphans(state_dir):
            return
    raise HostError(f"something keeps starting new hosts for {state_dir}", "still_running")
