"""The way to a host that runs in a sandbox. Whatever is in there can change what it says."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from gateway.base.backoff import backoff
from gateway.host import paths
from gateway.hosts.connection import Connection, dial
from gateway.hosts.errors import HostUnavailable
from gateway.hosts.requests import Client

#: For a sandbox to be built, and for its host to answer.
_START_TIMEOUT = 30.0
#: How a sandbox's launch is named at the outer host, before the sandbox's own name.
LAUNCH_PREFIX = "sandbox:"


def socket_path(state_dir: Path, sandbox: str) -> Path:
    return paths.socket_path(state_dir, f"sandbox-{sandbox}")


def host_command(state_dir: Path) -> list[str]:
    """The host that serves in a sandbox, where `state_dir` is a folder of its own."""
    return [sys.executable, "-P", "-m", "gateway.host", "--sandboxed", str(state_dir)]


def listening(socket: Path, argv: Sequence[str]) -> list[str]:
    """`argv`, started so that the host which it leads to serves this socket."""
    script = Path(__file__).with_name("activation.py")
    return [sys.executable, "-I", "-S", str(script), str(socket), *argv]


class SandboxClient(Client):
    """Uses a sandbox that runs already. While a `controller` is connected, its host stays."""

    def __init__(self, socket: Path, *, controller: bool = False) -> None:
        super().__init__()
        self._socket = socket
        self._hello = {"controller": os.getpid()} if controller else {}

    async def _reconnect(self) -> Connection:
        return await self._dial()

    async def _dial_while(self, runs: Callable[[], Awaitable[object]]) -> Connection | None:
        """Wait for the host of a sandbox that `runs`. None if it ends. Raises `TimeoutError`."""
        deadline, pauses = time.monotonic() + _START_TIMEOUT, backoff(0.01, 0.1)
        while await runs():
            with suppress(HostUnavailable):
                return await self._dial()
            if time.monotonic() > deadline:
                raise TimeoutError(f"its host did not answer within {_START_TIMEOUT:g} s.")
            await asyncio.sleep(next(pauses))
        return None

    async def _dial(self) -> Connection:
        try:
            self._connection = await dial(self._socket, "", self._hello, _START_TIMEOUT)
        except OSError as error:
            raise HostUnavailable(f"cannot reach the sandbox: {error}", "not_running") from error
        return self._connection


def outer_pids(root: int) -> dict[int, int]:
    """By the pid that each has in the sandbox, the processes below `root`. Blocks."""
    depth, found = len(_pids_by_namespace(os.getpid())), {}
    with suppress(psutil.Error):
        for process in psutil.Process(root).children(recursive=True):
            with suppress(OSError, IndexError):  # It has ended, or is not in the sandbox.
                found[_pids_by_namespace(process.pid)[depth] if depth else process.pid] = (
                    process.pid
                )
    return found


def _pids_by_namespace(pid: int) -> list[int]:
    """Outermost first. Only Linux has such namespaces."""
    if sys.platform != "linux":
        return []
    status = Path(f"/proc/{pid}/status").read_bytes()
    return list(map(int, status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()))
