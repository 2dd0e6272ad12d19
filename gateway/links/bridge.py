"""A machine's end of a link. It holds nothing, so it may end at any moment: the host works on."""

import asyncio
import logging
import os
import re
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gateway.base.tasks import Tasks, describe
from gateway.base.version import version
from gateway.config import places
from gateway.config.machines import MachineInfo, tools_port_file
from gateway.host import paths, wire
from gateway.host.errors import HostError
from gateway.hosts import connection
from gateway.links import greeting, upkeep
from gateway.links.multiplexer import PIECE, STOP, Multiplexer, Tunnel
from gateway.links.stream import Stream

log = logging.getLogger(__name__)

_SOCKET_NAME = re.compile(r"host|sandbox-[\w-]{1,40}", re.ASCII)
#: These describe one login, and would be wrong by the time that an agent used them.
_LOGIN_VARIABLES = ("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY")


def default_root() -> Path:
    """Beside the state directory of any gateway that runs on this machine too."""
    return places.default_state_dir().with_name("gateway-machine")


class Bridge:
    """Each gateway gets a state directory and a host of its own, or it would end others' agents."""

    def __init__(self, root: Path, protected: Sequence[Path] = ()) -> None:
        self._root, self._protected = root, protected

    async def serve(self, stream: Stream) -> None:
        """Until the stream is lost."""
        tasks = Tasks()
        try:
            if info := await self._greet(stream):

                def accept(tunnel: Tunnel, to: str) -> None:
                    folder = info.state_dir
                    work = _stop(tunnel, folder) if to == STOP else _carry(tunnel, folder, to)
                    tasks.spawn(work, f"tunnel to {to}")

                log.info("%s", await Multiplexer(stream, accept).run())
        finally:
            await tasks.close()
            await stream.close()

    async def _greet(self, stream: Stream) -> MachineInfo | None:
        try:
            info = await asyncio.to_thread(self._describe, *await greeting.receive(stream))
        except OSError as error:
            log.warning("refusing a link: %s", describe(error))
            greeting.refuse(stream, describe(error))
            with suppress(OSError):
                await asyncio.wait_for(stream.drain(), 1)
            return None
        greeting.answer(stream, info)
        return info

    def _describe(self, gateway_id: str, name: str) -> MachineInfo:
        host_dir = paths.host_dir(self._root / f"{name}-{gateway_id}")
        own = (host_dir, *self._protected, places.default_config().parent)
        return MachineInfo(
            name=name,
            platform=sys.platform,
            version=version(),
            python=sys.executable,
            home=Path.home(),
            state_dir=host_dir.parent,
            protected=tuple(dict.fromkeys([*own, *(path.resolve() for path in own)])),
            tools_port=_tools_port(tools_port_file(host_dir.parent)),
            environment={k: v for k, v in os.environ.items() if k not in _LOGIN_VARIABLES},
        )


def _tools_port(file: Path) -> int:
    """It is kept, since agents that run have it in their settings."""
    with suppress(FileNotFoundError, ValueError):
        return int(file.read_text())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    paths.write_private(file, str(port))
    return port


async def _stop(tunnel: Tunnel, state_dir: Path) -> None:
    try:
        await upkeep.stop_host(state_dir)
    except (OSError, HostError) as error:
        return tunnel.close(describe(error))
    return tunnel.close()


async def _carry(tunnel: Tunnel, state_dir: Path, to: str) -> None:
    """Join a tunnel to a socket, until either ends."""
    try:
        reader, writer, token = await _open(state_dir, to)
    except (OSError, HostError) as error:
        return tunnel.close(describe(error))

    async def requests() -> None:
        while True:
            header, body = await wire.read_frame(tunnel.reader)
            writer.write(wire.encode({**header, "token": token}, body))
            await writer.drain()

    async def replies() -> None:
        while data := await reader.read(PIECE):
            tunnel.write(data)
            await tunnel.drain()
        raise EOFError

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(requests())
            group.create_task(replies())
    except* (EOFError, OSError, HostError):
        pass
    finally:
        writer.transport.abort()
        tunnel.close()


async def _open(state_dir: Path, to: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, str]:
    """The host is started if need be. Its token never leaves this machine."""
    if not _SOCKET_NAME.fullmatch(to):
        raise FileNotFoundError(f"there is no socket {to[:60]!r}")
    token = ""
    if to == "host":
        await upkeep.ensure_host(state_dir)
        token = connection.token_of(state_dir)
    return *await asyncio.open_unix_connection(paths.socket_path(state_dir, to)), token
