"""What a `Workspace` needs of a host, and the links to use where no host runs."""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, Protocol

from gateway.host import files
from gateway.host.results import MAX_OUTPUT, CompletedProcess


class Link(Protocol):
    """The way to one machine's files and programs. A `Client` is the usual one."""

    @property
    def python(self) -> str:
        """The interpreter there in which the gateway is installed."""

    async def file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        """Carry out one of `files.OPERATIONS`."""

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
    ) -> CompletedProcess:
        """Run a command, end all that it started, and keep the last MiB of each output."""


class InProcess:
    """For commands such as `gateway doctor`, which must work when no host does."""

    python = sys.executable

    async def file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        return await asyncio.to_thread(files.perform, op, fields, body)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
    ) -> CompletedProcess:
        # Files, unlike pipes, cannot be held open by a stray child.
        with (
            tempfile.TemporaryFile(buffering=0) as source,
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
        ):
            os.pwrite(source.fileno(), stdin, 0)
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=cwd,
                env=env,
                stdin=source,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), timeout)
            finally:
                timed_out = process.returncode is None
                # macOS refuses to signal a group that holds only a zombie.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
            return CompletedProcess(process.returncode, _tail(stdout), _tail(stderr), timed_out)


class Refusing:
    """Stands where a link to a sandbox belongs, so that nothing runs outside it by mistake."""

    python = sys.executable

    def __init__(self, why: str) -> None:
        self._why = why

    async def file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        raise PermissionError(self._why)

    async def run(self, argv: Sequence[str], **options: object) -> CompletedProcess:
        raise PermissionError(self._why)


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT))
    return file.read().decode(errors="replace")
