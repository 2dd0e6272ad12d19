"""Accepts connections, checks each request and hands it to its operation."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from gateway.host import wire
from gateway.host.control import Control
from gateway.host.endpoint import Endpoint
from gateway.host.errors import HostError, displaced
from gateway.host.handover import SavedPeer, SavedRequest
from gateway.host.notifier import poll_until
from gateway.host.peer import Peer
from gateway.host.requests import Operation, Request

MAX_IN_FLIGHT = 4096
_CLOSE_TIMEOUT = 0.5
_ACCEPT_RETRY = 1.0

Requests = dict[asyncio.Task[None], Request]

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
        self._loop = asyncio.get_running_loop()
        self._endpoint = endpoint
        self._operations = {**operations, "cancel": Operation(self._cancel, controls=False)}
        self._control = control
        self._auth_timeout = auth_timeout
        self._on_change = on_change
        self._listener: socket.socket | None = None
        self._paused = False
        self._peers: dict[Peer, Requests] = {}
        #: Also those of clients that have left.
        self._requests: Requests = {}

    @property
    def busy(self) -> bool:
        return bool(self._peers or self._requests)

    @property
    def unrepeatable(self) -> set[asyncio.Task[None]]:
        """The requests that must end before an upgrade."""
        return {task for task, request in self._requests.items() if not request.resumable}

    def listen(self) -> None:
        """Serve the endpoint's current socket, in place of any earlier one."""
        self._close_listener()
        self._listener = self._endpoint.socket
        self._listener.setblocking(False)
        self._watch_listener()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave new connections and requests with the kernel."""
        self._set_paused(True)
        try:
            yield
        finally:
            self._set_paused(False)

    def end_stale_streams(self) -> None:
        """A displaced gateway still gets a single reply that it is waiting for, but no stream."""

        def is_stale_stream(request: Request) -> bool:
            return bool(request.fields.get("window")) and self._control.is_stale(request)

        for requests in self._peers.values():
            self._end_waits(requests, is_stale_stream, displaced())

    async def close(self) -> None:
        """Send the last replies and hang up. No client can make this take long."""
        self._endpoint.remove()
        self._close_listener()
        if self._requests:
            await asyncio.wait(self._requests, timeout=_CLOSE_TIMEOUT)
        self._set_paused(True)
        await poll_until(lambda: not any(peer.unsent for peer in self._peers), _CLOSE_TIMEOUT)
        for peer in self._peers:
            peer.close()

    def hand_over(self) -> list[SavedPeer]:
        return [
            peer.hand_over([SavedRequest(r.fields, r.progress) for _, r in _unanswered(requests)])
            for peer, requests in self._peers.items()
            if not peer.closed
        ]

    def take_over(self, saved_peers: list[SavedPeer]) -> dict[int, Peer]:
        """Return the clients by descriptor. Their requests begin again once the caller yields."""
        for saved in saved_peers:
            peer = self._add_peer(saved.descriptor)
            peer.take_over(saved)
            for request in saved.requests:
                self._begin(Request(peer, request.fields, b"", request.progress))
        return {peer.descriptor: peer for peer in self._peers}

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        self._watch_listener()
        for peer in self._peers:
            peer.set_reading(not paused)

    def _watch_listener(self) -> None:
        if self._listener and self._paused:
            self._loop.remove_reader(self._listener)
        elif self._listener:
            self._loop.add_reader(self._listener, self._accept, self._listener)

    def _close_listener(self) -> None:
        if self._listener:
            self._loop.remove_reader(self._listener)
            self._listener.close()
            self._listener = None

    def _accept(self, listener: socket.socket) -> None:
        try:
            with listener.accept()[0] as connection:
                self._add_peer(connection.fileno())
                connection.detach()
        except (BlockingIOError, ConnectionError):
            pass
        except OSError as error:  # Such as a lack of descriptors, which trying at once won't mend.
            log.warning("cannot accept a connection: %s", error)
            self._loop.remove_reader(listener)
            self._loop.call_later(_ACCEPT_RETRY, self._watch_listener)

    def _add_peer(self, descriptor: int) -> Peer:
        peer = Peer(descriptor, self._receive)
        deadline = self._loop.call_later(self._auth_timeout, _close_unless_authenticated, peer)
        peer.on_disconnect += [deadline.cancel, partial(self._remove_peer, peer)]
        self._peers[peer] = {}
        self._on_change()
        return peer

    def _remove_peer(self, peer: Peer) -> None:
        for task, request in self._peers.pop(peer).items():
            if self._only_waits(request):
                task.cancel()
        self._control.disconnected(peer)
        self._on_change()

    def _receive(self, peer: Peer) -> None:
        while not peer.closed:
            try:
                frame = peer.frames.take()
            except wire.Malformed as error:
                _refuse(peer, None, error)
                continue
            except wire.TooLarge:
                peer.close()
                return
            if frame is None:
                return
            request = Request(peer, *frame)
            if self._endpoint.accepts(request.fields.get("token")):
                peer.authenticated = True
                self._begin(request)
            else:
                _refuse(peer, request.id, HostError("the token is wrong", "unauthorized"))

    def _begin(self, request: Request) -> None:
        try:
            operation = self._operation_for(request)
        except HostError as error:
            _refuse(request.peer, request.id, error)
            return
        request.resumable = not operation.outlives_client
        task = asyncio.create_task(_answer(operation, request))
        for owner in (self._requests, self._peers[request.peer]):
            owner[task] = request
            task.add_done_callback(owner.pop)
        task.add_done_callback(lambda _: self._on_change())

    def _operation_for(self, request: Request) -> Operation:
        name = request.text("op")
        operation = self._operations.get(name)
        if operation is None:
            raise HostError(f"the host has no operation {name[:80]!r}", "unknown_op")
        if operation.controls:
            self._control.check(request)
        if len(self._peers[request.peer]) >= MAX_IN_FLIGHT:
            raise HostError(f"{MAX_IN_FLIGHT} requests are already under way", "busy")
        return operation

    async def _cancel(self, request: Request) -> wire.Frame:
        number = request.count("request")
        error = HostError("the request was cancelled", "cancelled")
        self._end_waits(self._peers.get(request.peer, {}), lambda wait: wait.id == number, error)
        return wire.Frame({})

    def _end_waits(
        self, requests: Requests, chosen: Callable[[Request], bool], error: HostError
    ) -> None:
        for task, request in _unanswered(requests):
            if self._only_waits(request) and chosen(request):
                task.cancel()
                _refuse(request.peer, request.id, error)

    def _only_waits(self, request: Request) -> bool:
        return not self._operations[request.fields["op"]].outlives_client


async def _answer(operation: Operation, request: Request) -> None:
    try:
        request.reply(await operation.handle(request))
    except HostError as error:
        _refuse(request.peer, request.id, error)
    except Exception as error:
        log.exception("`%s` failed", request.fields["op"])
        _refuse(request.peer, request.id, HostError(f"the host failed: {error!r}", "internal"))


def _unanswered(requests: Requests) -> list[tuple[asyncio.Task[None], Request]]:
    return [(task, r) for task, r in requests.items() if not (task.done() or task.cancelling())]


def _close_unless_authenticated(peer: Peer) -> None:
    if not peer.authenticated:
        peer.close()


def _refuse(peer: Peer, number: int | None, error: HostError) -> None:
    peer.send({"id": number, "error": {"code": error.code, "message": str(error)[:4000]}})
