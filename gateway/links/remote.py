"""The gateway's end of a link, for as long as one stream lasts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from gateway.base.tasks import cancel
from gateway.config.machines import MachineInfo
from gateway.hosts.connection import CONNECT_TIMEOUT, Connection
from gateway.hosts.errors import ConnectionLost, HostUnavailable
from gateway.links import greeting
from gateway.links.multiplexer import Multiplexer
from gateway.links.stream import Stream

_HELLO_TIMEOUT = 2 * CONNECT_TIMEOUT  # The bridge may have to start the host first.


class Remote:
    """A machine that has answered. It is a `Dialer`."""

    def __init__(self, info: MachineInfo, stream: Stream) -> None:
        self.info, self.python = info, info.python
        self._multiplexer = Multiplexer(stream)
        #: It ends with the stream, and says how that was lost.
        self.lost = asyncio.create_task(self._multiplexer.run())

    @property
    def is_open(self) -> bool:
        return self._multiplexer.is_open

    async def dial(self, socket: str, hello: Mapping[str, Any]) -> Connection:
        tunnel = self._multiplexer.open(socket)
        try:
            connection = Connection(tunnel.reader, tunnel.write, tunnel.close, token="")
            return await connection.opened(hello, _HELLO_TIMEOUT)
        except ConnectionLost:
            if tunnel.error:
                raise HostUnavailable(tunnel.error, "not_running") from None
            raise


@asynccontextmanager
async def reach(
    open_stream: Callable[[str], Awaitable[Stream]], gateway_id: str, machine: str
) -> AsyncIterator[Remote]:
    """One attempt. Raises `LinkError`."""
    stream = await open_stream(machine)
    try:
        remote = Remote(await greeting.greet(stream, gateway_id, machine), stream)
        try:
            yield remote
        finally:
            await cancel(remote.lost)
    finally:
        await stream.close()
