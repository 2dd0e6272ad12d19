"""A folder on a host: the one way to a session's files, its agent's program and its home."""

import asyncio
import inspect
import json
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from gateway.host import files
from gateway.host.errors import HostError, SpawnFailed
from gateway.host.results import CompletedProcess
from gateway.hosts.link import InProcess, Link

T = TypeVar("T")

_MAX_MATCHES = 1000
#: Follows a module's source, to call one of its functions. Python's usual exit is slow.
_CALL = """
import json, os, sys
print(json.dumps({name}(*json.load(sys.stdin))), end="", flush=True)
os._exit(0)
"""


@dataclass(frozen=True, slots=True)
class FileInfo:
    """A file or folder on a host."""

    path: Path
    kind: Literal["file", "folder", "other"]
    size: int
    modified_at: float


class Workspace:
    """The folder in which an agent works, on whichever host has it.

    A relative path starts at `root`. An absolute one, such as the agent's home, is on the same
    host: this class restricts nothing. Every failure is an `OSError`, the host's a
    `ConnectionError`.
    One that a plugin makes for itself, as in a test, works on this process's own machine.
    """

    def __init__(
        self,
        root: Path,
        env: Mapping[str, str],
        link: Link | None = None,
        own_files: Sequence[Path] = (),
    ) -> None:
        self.root = root
        #: The gateway's own files and folders on this machine, which are never sent to a chat.
        self.own_files = own_files
        self._env, self._link = env, link or InProcess()

    @property
    def python(self) -> str:
        """The host's interpreter, in which the gateway is installed, for use with `run`."""
        return self._link.python

    async def stat(self, path: str | Path = ".") -> FileInfo | None:
        """What is there, under its real path with every link followed; None if nothing is."""
        try:
            return _file_info((await self._request("file.stat", path))[0])
        except (FileNotFoundError, NotADirectoryError):
            return None

    async def resolve(self, *paths: str | Path) -> list[Path]:
        """The real path of each, with every link followed, whether or not it exists yet."""
        reply, _ = await self._request("file.resolve", ".", paths=list(map(str, paths)))
        return list(map(Path, reply["paths"]))

    async def nearest(self, name: str) -> Path | None:
        """What has this name in `root`, or else in the closest folder above that has one."""
        reply, _ = await self._request("file.nearest", ".", name=name)
        return Path(reply["path"]) if reply["path"] else None

    async def glob(self, folder: str | Path, pattern: str) -> list[FileInfo]:
        """The newest 1,000 matches of a `pathlib` pattern below a folder, newest first."""
        reply, _ = await self._request("file.glob", folder, pattern=pattern, limit=_MAX_MATCHES)
        return [_file_info(fields) for fields in reply["files"]]

    async def read(self, path: str | Path, *, limit: int, offset: int = 0) -> bytes:
        """Up to `limit` bytes of a regular file, from `offset`."""
        data = bytearray()
        while (wanted := min(limit - len(data), files.CHUNK)) > 0:
            _, chunk = await self._request(
                "file.read", path, offset=offset + len(data), limit=wanted
            )
            data += chunk
            if len(chunk) < wanted:
                break
        return bytes(data)

    async def write(self, path: str | Path, data: bytes) -> None:
        """Create or overwrite a regular file, and create the folders above it."""
        for offset in range(0, max(len(data), 1), files.CHUNK):
            chunk = data[offset : offset + files.CHUNK]
            await self._request("file.write", path, chunk, offset=offset)

    async def which(self, program: str) -> str | None:
        """The full path of a program: a name on the PATH, or a path, which may start with ~/."""
        env = await self._environment()
        if program.startswith("~/") and (home := env.get("HOME")):
            program = f"{home}/{program[2:]}"
        if "/" in program:
            program = str(self.root / program)
        search = env.get("PATH", os.defpath)
        reply, _ = await self._request("file.which", ".", program=program, search=search)
        return str(reply["path"]) if reply["path"] else None

    async def run(
        self,
        argv: Sequence[str],
        *,
        timeout: float,
        cwd: str | Path = ".",
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
    ) -> CompletedProcess:
        """Run a command to its end or its timeout. `env` is added to the workspace's own."""
        whole = {**await self._environment(), **(env or {})}
        with _as_os_error():
            return await self._link.run(
                argv, cwd=str(self.root / cwd), env=whole, timeout=timeout, stdin=stdin
            )

    async def run_function(
        self,
        function: Callable[..., T],
        *arguments: object,
        timeout: float,
        env: Mapping[str, str] | None = None,
    ) -> T:
        """Call a function on the host, for work that would take many requests or a library.

        The source of its module is sent along, and may import only the standard library. Arguments
        and result travel as JSON, the result up to 1 MiB. It runs in `/`, and whatever it starts
        ends with it, threads too; no `atexit` handler runs. If it raises, so does this, with
        `OSError`; after `timeout`, `TimeoutError`.
        """
        name = function.__name__
        source = await asyncio.to_thread(inspect.getsource, sys.modules[function.__module__])
        argv = [self.python, "-I", "-S", "-c", source + _CALL.format(name=name)]
        stdin = json.dumps(arguments).encode()
        completed = await self.run(argv, cwd="/", env=env, timeout=timeout, stdin=stdin)
        if completed.timed_out:
            raise TimeoutError(f"{name} took more than {timeout:g} s")
        if completed.code != 0:
            raise OSError(completed.stderr.strip().rpartition("\n")[2] or f"{name} was ended")
        try:
            result: T = json.loads(completed.stdout)
        except ValueError:
            raise OSError(f"{name} printed something, or its result is too large") from None
        return result

    async def _environment(self) -> Mapping[str, str]:
        return self._env

    async def _request(
        self, op: str, path: str | Path, body: bytes = b"", /, **fields: object
    ) -> files.Reply:
        absolute = str(self.root / path)
        with _as_os_error():
            reply, data = await self._link.file_request(op, {"path": absolute, **fields}, body)
        if "errno" in reply:
            raise OSError(reply["errno"], reply["strerror"], absolute)
        return reply, data


class RemoteWorkspace(Workspace):
    """A gateway that has just started knows a machine's environment only once it has reached it."""

    def __init__(
        self,
        root: Path,
        env: Callable[[], Awaitable[Mapping[str, str]]],
        link: Link,
        own_files: Sequence[Path],
    ) -> None:
        super().__init__(root, {}, link, own_files)
        self._fetch_env = env

    async def _environment(self) -> Mapping[str, str]:
        with _as_os_error():
            return await self._fetch_env()


def _file_info(fields: Mapping[str, Any]) -> FileInfo:
    return FileInfo(Path(fields["path"]), fields["kind"], fields["bytes"], fields["modified_at"])


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except HostError as error:
        kind = OSError if isinstance(error, SpawnFailed) else ConnectionError
        raise kind(str(error)) from error
