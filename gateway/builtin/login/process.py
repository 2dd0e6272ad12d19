"""A login command that runs on its agent's host."""

import asyncio
import inspect
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.base.tasks import describe
from gateway.builtin.login import relay
from gateway.contract.backend import Invocation, Launch
from gateway.host.services.text_search import clean
from gateway.hosts.client import Client, Exit, HostError
from gateway.sessions.launch import Launcher

log = logging.getLogger(__name__)

_LONG_POLL = 30.0


class LoginProcess:
    def __init__(self, host: Client, launch_id: str) -> None:
        self._host, self._launch_id = host, launch_id
        self._offset = self._lines = 0
        self.exit: Exit | None = None

    async def read(self, seconds: float) -> str:
        """What the command prints next, whenever that is, and for `seconds` after that."""
        while True:
            output = await self._host.read(self._launch_id, self._offset, wait=_LONG_POLL)
            if output.data or output.exit:
                return await self.rest(seconds)

    async def rest(self, seconds: float) -> str:
        """What it prints within `seconds` or until its exit, without escape codes."""
        data, until = b"", time.monotonic() + seconds
        while not self.exit and (wait := until - time.monotonic()) > 0:
            output = await self._host.read(self._launch_id, self._offset, wait=wait)
            data, self._offset, self.exit = data + output.data, output.end, output.exit
        return clean(data.decode(errors="replace"))

    async def enter(self, code: str) -> None:
        """The host keeps no input."""
        self._lines += 1
        await self._host.write(self._launch_id, self._lines, f"{code}\n".encode(errors="replace"))


@asynccontextmanager
async def running(
    host: Client, launcher: Launcher, launch: Launch, command: Invocation, seconds: float
) -> AsyncIterator[LoginProcess]:
    """The command and all that it starts end with the block, and in any case after `seconds`."""
    workspace, launch_id = launch.workspace, uuid.uuid4().hex
    source = await asyncio.to_thread(inspect.getsource, relay)
    argv = [workspace.python, "-I", "-S", "-c", source, str(seconds), *command.argv]
    folder = await workspace.stat()
    cwd = str(workspace.root) if folder and folder.kind == "folder" else "/"
    with launcher.unrecorded(launch_id):
        try:
            await host.spawn(launch_id, argv, cwd=cwd, env={**launch.env, **command.env})
            yield LoginProcess(host, launch_id)
        finally:
            try:
                await host.forget(launch_id)
            except HostError as error:  # It is cleared away once the host is reached again.
                log.warning("a login command stays with the host: %s", describe(error))
