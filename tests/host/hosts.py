"""Real hosts and real children, all of which are gone when the test ends."""

import asyncio
import os
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from gateway.host import ownership, paths, tree, wire
from gateway.host.services.record import load_services
from gateway.hosts.client import Exit, HostClient, stop_everything
from gateway.testing import eventually

ROOT = Path(__file__).parents[2]
ENV = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
TIMEOUT = 30

STUBBORN = "trap '' TERM HUP; echo $$; exec sleep 600"
"""A script that prints its pid once only KILL can end it."""


class ScratchHosts:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.state_dir = directory / "state"
        self.files = paths.host_dir(self.state_dir)
        self.socket = paths.socket_path(self.state_dir, "host")
        self._cleanup = AsyncExitStack()
        self._cleanup.callback(self._kill_detached)
        self._cleanup.push_async_callback(lambda: stop_everything(self.state_dir))

    async def close(self) -> None:
        await self._cleanup.aclose()

    def _kill_detached(self) -> None:
        for record in load_services(self.state_dir).values():
            if root := record.find_root():
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(root.pid, 9)

    @property
    def log(self) -> str:
        return paths.log_path(self.state_dir).read_text()

    def client(self, **options: bool) -> HostClient:
        client = HostClient(self.state_dir, **options)
        self._cleanup.push_async_callback(client.close)
        return client

    def process(self, *argv: str, **options: Any) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(argv, **{"env": ENV, **options})
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def adopt(self, pid: int) -> None:
        """Kill at the end a process that no host will."""
        self._cleanup.callback(tree.send, psutil.Process(pid), 9)

    async def host(self, *, prelude: str = "", **limits: float) -> subprocess.Popen[bytes]:
        """Run a host in the foreground. `prelude` is code that injects a fault into it."""
        program = f"{prelude}\nfrom gateway.host.__main__ import main\nraise SystemExit(main())"
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in limits.items()]
        with paths.log_path(self.state_dir).open("ab") as log:
            host = self.process(
                sys.executable, "-c", program, str(self.state_dir), *flags, stderr=log
            )
        await eventually(
            lambda: host.pid in ownership.live_hosts(self.state_dir), "the host's claim"
        )
        return host

    async def dial(self) -> "RawClient":
        reader, writer = await asyncio.open_unix_connection(self.socket, limit=wire.MAX_FRAME)
        self._cleanup.callback(lambda: writer.transport.abort())
        return RawClient(reader, writer, (self.files / "token").read_text())


class RawClient:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, token: str
    ) -> None:
        self.reader, self.writer, self.token = reader, writer, token

    def send(self, op: str, **fields: Any) -> None:
        self.writer.write(wire.encode({"id": 1, "op": op, "token": self.token, **fields}))

    async def reply(self) -> dict[str, Any]:
        return (await asyncio.wait_for(wire.read_frame(self.reader), TIMEOUT)).header

    async def ask(self, op: str, **fields: Any) -> dict[str, Any]:
        self.send(op, **fields)
        return await self.reply()

    async def hung_up(self) -> None:
        with suppress(ConnectionError):
            await asyncio.wait_for(self.reader.read(), TIMEOUT)


def alive(pid: int) -> bool:
    try:
        return tree.is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


async def gone(*pids: int) -> None:
    await eventually(lambda: not any(map(alive, pids)), f"the processes {pids} to end")


async def crash_host(client: HostClient) -> None:
    pid = (await client.ping()).pid
    os.kill(pid, 9)
    await gone(pid)
    await client.disconnected()


async def shell(client: HostClient, launch: str, script: str, *args: object) -> int:
    argv = ["sh", "-c", script, "sh", *map(str, args)]
    return await client.spawn(launch, argv, cwd="/", env=ENV)


async def python(client: HostClient, launch: str, program: str, *args: object) -> int:
    argv = [sys.executable, "-uc", program, *map(str, args)]
    return await client.spawn(launch, argv, cwd="/", env=ENV)


async def lines(client: HostClient, launch: str, count: int, offset: int = 0) -> list[str]:
    """Read until there are at least `count` whole lines, and return them all."""
    data = b""
    async with asyncio.timeout(TIMEOUT):
        while data.count(b"\n") < count:
            output = await client.read(launch, offset + len(data), wait=TIMEOUT)
            assert output.data, output.exit
            data += output.data
    return data.decode().splitlines()


async def pids(client: HostClient, launch: str, count: int = 1) -> list[int]:
    return [int(line) for line in await lines(client, launch, count)]


async def drain(client: HostClient, launch: str, offset: int = 0) -> tuple[bytes, Exit]:
    """Read to the exit, trimming on the way as a gateway does."""
    data = bytearray()
    async with asyncio.timeout(TIMEOUT):
        while True:
            output = await client.read(launch, offset, trim=offset, wait=TIMEOUT)
            data += output.data
            offset = output.end
            if output.exit:
                return bytes(data), output.exit
