"""The way to a host that runs in a sandbox. Whatever is in there can change what it says."""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gateway.base.backoff import backoff
from gateway.host import paths
from gateway.host.errors import HostError
from gateway.hosts.connection import Connection, dial
from gateway.hosts.errors import HostUnavailable
from gateway.hosts.remote import RemoteClient
from gateway.hosts.requests import Client

#: For a sandbox to be built, and for its host to answer.
_START_TIMEOUT = 30.0
#: How a sandbox's launch is named at the outer host, before the sandbox's own name.
LAUNCH_PREFIX = "sandbox:"
#: For the host in a sandbox to end, with all that it runs.
GRACE = 7.0


@dataclass(frozen=True)
class RemoteSocket:
    """That of a sandbox on another machine."""

    outer: RemoteClient
    sandbox: str

    async def dial(self, hello: Mapping[str, object]) -> Connection:
        """A controller holds the host inside by the same lease as the outer one."""
        lease = {"lease": self.outer.lease} if "controller" in hello else {}
        return await self.outer.dialer.dial(f"sandbox-{self.sandbox}", {**hello, **lease})


Socket = Path | RemoteSocket


def socket_path(state_dir: Path, sandbox: str) -> Path:
    return paths.socket_path(state_dir, f"sandbox-{sandbox}")


def scratch(state_dir: Path, sandbox: str) -> Path:
    """See `SandboxSpec.scratch`."""
    return paths.runtime_dir() / f"{paths.fingerprint(state_dir)}-{sandbox}"


def clear(state_dir: Path, sandbox: str) -> None:
    """Delete the socket and the scratch folder of a sandbox that has ended. Blocks."""
    socket_path(state_dir, sandbox).unlink(missing_ok=True)
    shutil.rmtree(scratch(state_dir, sandbox), ignore_errors=True)


def host_command(state_dir: Path) -> list[str]:
    """The host that serves in a sandbox, where `state_dir` is a folder of its own."""
    return [sys.executable, "-P", "-m", "gateway.host", "--sandboxed", str(state_dir)]


def listening(socket: Path, argv: Sequence[str]) -> list[str]:
    """`argv`, started so that the host which it leads to serves this socket."""
    script = Path(__file__).with_name("activation.py")
    return [sys.executable, "-I", "-S", str(script), str(socket), *argv]


class SandboxClient(Client):
    """Uses a sandbox that runs already. While a `controller` is connected, its host stays."""

    def __init__(self, socket: Socket, *, controller: bool = False) -> None:
        super().__init__()
        self._socket = socket
        self._hello = {"controller": os.getpid()} if controller else {}

    @property
    def python(self) -> str:
        return super().python if isinstance(self._socket, Path) else self._socket.outer.python

    async def shutdown(self) -> None:
        """Returns once the host has ended its children, and hung up."""
        await self.request("shutdown")
        await self.disconnected()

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
            if isinstance(self._socket, RemoteSocket):
                self._connection = await self._socket.dial(self._hello)
            else:
                self._connection = await dial(self._socket, "", self._hello, _START_TIMEOUT)
        except OSError as error:
            raise HostUnavailable(f"cannot reach the sandbox: {error}", "not_running") from error
        return self._connection


async def shut_down_all(outer: Client, socket_of: Callable[[str], Socket]) -> list[str]:
    """End a host's sandboxes before it ends, which would give nothing in them its grace.

    Returns their names. Whatever does not answer is left to end with the outer host.
    """

    async def shut_down(name: str) -> None:
        with suppress(HostError, OSError, LookupError):
            async with asyncio.timeout(GRACE), SandboxClient(socket_of(name)) as inside:
                await inside.shutdown()

    launches = (e.id for e in await outer.launches() if e.id.startswith(LAUNCH_PREFIX))
    names = [launch.removeprefix(LAUNCH_PREFIX) for launch in launches]
    await asyncio.gather(*map(shut_down, names))
    return names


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
