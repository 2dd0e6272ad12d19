"""The gateway's end of a link, for as long as one stream lasts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from gateway.base.tasks import cancel
from gateway.config.machines import MachineInfo
from gateway.hosts.connection import CONNECT_TIMEOUT, Connection
from gateway.hosts.errors import ConnectionLost, HostUnavailable
from gateway.links import greeting, upkeep
from gateway.links.multiplexer import STOP, Multiplexer
from gateway.links.stream import LinkError, Stream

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
        # Only a gateway waits until the bridge has replaced a frozen host. `doctor` reports one.
        patient = socket == "host" and "controller" in hello
        try:
            connection = Connection(tunnel.reader, tunnel.write, tunnel.close, token="")
            return await connection.opened(
                hello, upkeep.ENSURE_TIMEOUT if patient else _HELLO_TIMEOUT
            )
        except ConnectionLost:
            if tunnel.error:
                raise HostUnavailable(tunnel.error, "not_running") from None
            raise

    async def stop_host(self) -> None:
        """Returns only if the host and its children are gone."""
        tunnel, seconds = self._multiplexer.open(STOP), upkeep.STOP_TIMEOUT
        try:
            await asyncio.wait_for(tunnel.reader.read(1), seconds)
        except TimeoutError:
            raise LinkError(f"its host has not ended within {seconds:g} s") from None
        if not self.is_open:
            raise LinkError("the link was lost while its agents were being ended")
        if tunnel.error:
            raise LinkError(tunnel.error)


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
