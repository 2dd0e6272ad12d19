"""A sandbox for one command of the operator's. It needs no gateway or host, and disturbs none."""

import asyncio
import itertools
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from gateway.config.model import Config
from gateway.contract.backend import LaunchError
from gateway.contract.sandbox import SandboxCommand
from gateway.host import tree
from gateway.hosts import sandboxed
from gateway.hosts.sandboxed import SandboxClient
from gateway.sandboxes import command
from gateway.sandboxes.output import explain, refused_in
from gateway.sandboxes.plan import Plan, top_folder

#: If the command is killed, its sandbox ends by itself.
_HOST_OPTIONS = ("--abandon-after=0.1", "--idle-exit=2")
_GRACE = 2.0
_MAX_OUTPUT = 1 << 20
_serial = itertools.count(1)


class TemporarySandbox(SandboxClient):
    """The client of the host inside."""

    def __init__(
        self, config: Config, plan: Plan, built: SandboxCommand, output: IO[bytes]
    ) -> None:
        super().__init__(sandboxed.socket_path(config.state_dir, plan.name), controller=True)
        self.built = built
        self._config, self._output = config, output

    def refused(self) -> list[str]:
        """The addresses that it has refused so far."""
        return refused_in(self._config, self._last_output())

    async def wait_for_host(self, process: asyncio.subprocess.Process) -> None:
        async def runs() -> bool:
            return process.returncode is None

        try:
            if not await self._dial_while(runs):
                raise LaunchError(explain(self._config, self._last_output()))
        except TimeoutError as error:
            raise LaunchError(str(error)) from None

    def _last_output(self) -> bytes:
        file = self._output.fileno()
        return os.pread(file, _MAX_OUTPUT, max(0, os.fstat(file).st_size - _MAX_OUTPUT))


@asynccontextmanager
async def temporary_sandbox(
    config: Config, agent: str, folder: Path
) -> AsyncIterator[TemporarySandbox]:
    """As the agent's own in that folder, less the gateway's tools. Raises `LaunchError`."""
    plan = Plan(f"cli-{os.getpid()}-{next(_serial)}", agent, top_folder(config, folder))
    async with AsyncExitStack() as stack:
        stack.push_async_callback(asyncio.to_thread, _clear, config.state_dir, plan)
        built = await command.for_host(config, plan, *_HOST_OPTIONS)
        output = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = await stack.enter_async_context(_running(built, output))
        sandbox = await stack.enter_async_context(TemporarySandbox(config, plan, built, output))
        await sandbox.wait_for_host(process)
        yield sandbox


@asynccontextmanager
async def _running(
    built: SandboxCommand, output: IO[bytes]
) -> AsyncIterator[asyncio.subprocess.Process]:
    marker, root = tree.new_marker("sandbox"), None
    process = await asyncio.create_subprocess_exec(
        *built.argv,
        cwd=built.cwd,
        env={**built.env, tree.MARKER: marker},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
    try:
        yield process
    finally:
        await tree.Tree(tree.ProcessScanner({}), marker, root).end(_GRACE)
        await process.wait()


def _clear(state_dir: Path, plan: Plan) -> None:
    """Also what the sandboxes of commands that were killed have left."""
    others = (folder.name for folder in plan.host_folder(state_dir).parent.glob("cli-*-*"))
    stale = [name for name in others if not psutil.pid_exists(int(name.split("-")[1]))]
    with suppress(OSError):  # The state directory may be why there was no sandbox.
        for name in (plan.name, *stale):
            command.clear(state_dir, Plan(name, plan.agent, plan.folder), with_host_files=True)
