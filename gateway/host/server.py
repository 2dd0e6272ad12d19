"""Accepts connections, checks each request and hands it to its operation."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from gateway.host import wire
from gateway.host.control import Control
from gateway.host.endpoint import Endpoint
from gateway.host.errors import HostError, displaced
from gateway.host.requests import Operation, Peer, Request

MAX_IN_FLIGHT = 4096
_CLOSE_TIMEOUT = 0.5

log = logging.getLogger(__name__)


class Server:
    def __init__(
        self,
        endpoint: Endpoint,
        operations: Mapping[str, Operation],
        control: Control,
        auth_timeout: float,
        on_change: Callable[[], None],
    ) -> None:
        self._endpoint = endpoint
        self._operations = {**operations, "cancel": Operation(_cancel, controls=False)}
        self._control = control
        self._auth_timeout = auth_timeout
        self._on_change = on_change
        self._listener: asyncio.Server | None = None
        self._peers: dict[Peer, asyncio.Task[None]] = {}
        self._requests: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return bool(self._peers or self._requests)

    async def listen(self) -> None:
        """Serve the endpoint's current socket, in place of any earlier one."""
        if self._listener:
            self._listener.close()
        self._listener = await asyncio.start_unix_server(
            self._accept, sock=self._endpoint.socket, limit=wire.MAX_FRAME
        )

    def end_stale_streams(self) -> None:
        """A displaced gateway still gets a single reply that it is waiting for, but no stream."""

        def is_stale_stream(request: Request) -> bool:
            return bool(request.fields.get("window")) and self._control.is_stale(request)

        for peer in self._peers:
            _end_waits(peer, is_stale_stream, displaced())

    async def close(self) -> None:
        """Send the last replies and hang up. No client can make this take long."""
        self._endpoint.remove()
        if self._listener:
            self._listener.close()
        if self._requests:
            await asyncio.wait(self._requests, timeout=_CLOSE_TIMEOUT)
        for peer in self._peers:
            peer.transport.close()
        if self._peers:
            await asyncio.wait(self._peers.values(), timeout=_CLOSE_TIMEOUT)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(writer)
        self._peers[peer] = asyncio.create_task(self._serve(peer, reader, writer))
        self._on_change()

    async def _serve(
        self, peer: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            with suppress(EOFError, OSError, wire.TooLarge):  # A TimeoutError is an OSError.
                async with asyncio.timeout(self._auth_timeout) as auth_deadline:
                    while not writer.is_closing():
                        if await self._receive(peer, reader):
                            auth_deadline.reschedule(None)
        finally:
            peer.transport.abort()
            for wait in peer.waits:
                wait.cancel()
            for callback in peer.on_disconnect:
                callback()
            del self._peers[peer]
            self._control.disconnected(peer)
            self._on_change()

    async def _receive(self, peer: Peer, reader: asyncio.StreamReader) -> bool:
        """Take one request, and return whether it carried the token."""
        try:
            request = Request(peer, *await wire.read_frame(reader))
        except wire.Malformed as error:
            _refuse(peer, None, error)
            return False
        if not self._endpoint.accepts(request.fields.get("token")):
            _refuse(peer, request.id, HostError("the token is wrong", "unauthorized"))
            return False
        try:
            self._begin(self._operation_for(request), request)
        except HostError as error:
            _refuse(peer, request.id, error)
        return True

    def _operation_for(self, request: Request) -> Operation:
        name = request.text("op")
        operation = self._operations.get(name)
        if operation is None:
            raise HostError(f"the host has no operation {name[:80]!r}", "unknown_op")
        if operation.controls:
            self._control.check(request)
        if len(request.peer.requests) >= MAX_IN_FLIGHT:
            raise HostError(f"{MAX_IN_FLIGHT} requests are already under way", "busy")
        return operation

    def _begin(self, operation: Operation, request: Request) -> None:
        task = asyncio.create_task(_answer(operation, request))
        for owner in (self._requests, request.peer.requests):
            owner.add(task)
            task.add_done_callback(owner.discard)
        if not operation.outlives_client:
            request.peer.waits[task] = request
            task.add_done_callback(request.peer.waits.pop)
        task.add_done_callback(lambda _: self._on_change())


async def _answer(operation: Operation, request: Request) -> None:
    try:
        request.reply(await operation.handle(request))
    except HostError as error:
        _refuse(request.peer, request.id, error)
    except Exception as error:
        log.exception("`%s` failed", request.fields["op"])
        _refuse(request.peer, request.id, HostError(f"the host failed: {error!r}", "internal"))


async def _cancel(request: Request) -> wire.Frame:
    number, error = request.count("request"), HostError("the request was cancelled", "cancelled")
    _end_waits(request.peer, lambda waiting: waiting.id == number, error)
    return wire.Frame({})


def _end_waits(peer: Peer, chosen: Callable[[Request], bool], error: HostError) -> None:
    for task, request in peer.waits.items():
        if chosen(request) and not task.cancelling() and task.cancel():
            _refuse(peer, request.id, error)


def _refuse(peer: Peer, number: int | None, error: HostError) -> None:
    peer.send({"id": number, "error": {"code": error.code, "message": str(error)[:4000]}})
