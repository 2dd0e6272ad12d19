"""A client's connection to the host: how one is made, and how requests share it."""

import asyncio
import itertools
import os
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gateway.host import ownership, paths, wire
from gateway.host.errors import HostError
from gateway.host.results import HostInfo
from gateway.hosts.errors import ConnectionLost, HostUnavailable, error_for
from gateway.hosts.supervision import log_hint, start_host

CONNECT_TIMEOUT = 15.0
HELLO_TIMEOUT = 3.0
_RETRY_INTERVAL = 0.05


class _Replies:
    """What has come for one request and has not been taken yet.

    Replies that pile up are merged into one: the last header, and all of the bodies.
    """

    def __init__(self, op: str) -> None:
        self.op = op
        self.complete = False
        """Whether the host has nothing more to send."""
        self._header: dict[str, Any] | None = None
        self._body = bytearray()
        self._error: HostError | None = None
        self._ready = asyncio.Event()

    def add(self, frame: wire.Frame) -> None:
        if error := frame.header.get("error"):
            self.fail(error_for(str(error["code"]), str(error["message"])))
        elif len(self._body) + len(frame.body) > wire.MAX_FRAME:
            self.fail(wire.TooLarge())
        elif not self.complete:
            self._header, self.complete = frame.header, not frame.header.get("more")
            self._body += frame.body
            self._ready.set()

    def fail(self, error: HostError) -> None:
        if not self.complete:
            self._error, self.complete = error, True
            self._ready.set()

    async def take(self, timeout: float) -> wire.Frame:
        """An error is raised only once the replies before it have been taken."""
        try:
            async with asyncio.timeout(timeout):
                while self._header is None:
                    if self._error:
                        raise self._error
                    self._ready.clear()
                    await self._ready.wait()
        except TimeoutError:
            message = f"the host did not answer `{self.op}` within {timeout:g} s"
            raise HostUnavailable(message, "timeout") from None
        frame = wire.Frame(self._header, bytes(self._body))
        self._header, self._body = None, bytearray()
        return frame


class Connection:
    """Carries any number of requests at once, and matches replies to them by id."""

    info: HostInfo

    def __init__(
        self,
        reader: asyncio.StreamReader,
        write: Callable[[bytes], None],
        abort: Callable[[], None],
        token: str,
    ) -> None:
        self.generation: int | None = None
        self._write, self._abort = write, abort
        self._token = token
        self._ids = itertools.count(1)
        self._pending: dict[int, _Replies] = {}
        self._receiver = asyncio.create_task(self._receive(reader))
        self._receiver.add_done_callback(self._hang_up)

    @property
    def is_open(self) -> bool:
        return not self._receiver.done()

    async def opened(self, hello: Mapping[str, Any], timeout: float) -> "Connection":
        """This connection, once the host has answered. Otherwise it is closed."""
        try:
            await self.hello(hello, timeout)
        except BaseException:
            await self.close()
            raise
        return self

    async def hello(self, fields: Mapping[str, Any], timeout: float) -> None:
        reply = (await self.call("hello", fields, timeout)).header
        self.info = HostInfo(reply["pid"], reply["protocol"], reply["build"])
        self.generation = reply["generation"]

    async def call(
        self, op: str, fields: Mapping[str, Any], timeout: float, body: bytes = b""
    ) -> wire.Frame:
        with self._request(op, fields, body) as replies:
            return await replies.take(timeout)

    async def stream(
        self, op: str, fields: Mapping[str, Any], timeout: float
    ) -> AsyncGenerator[wire.Frame]:
        """Yield replies up to the first without `more`. `timeout` applies to each."""
        with self._request(op, fields) as replies:
            more = True
            while more:
                frame = await replies.take(timeout)
                more = frame.header.get("more", False)
                yield frame

    async def close(self) -> None:
        self._receiver.cancel()
        await self.wait_closed()

    async def wait_closed(self) -> None:
        await asyncio.wait([self._receiver])

    @contextmanager
    def _request(self, op: str, fields: Mapping[str, Any], body: bytes = b"") -> Iterator[_Replies]:
        if not self.is_open:
            raise ConnectionLost(op)
        number = self._send(op, fields, body)
        self._pending[number] = _Replies(op)
        try:
            yield self._pending[number]
        finally:
            # A host too old to cancel sends only one reply anyway.
            if not self._pending.pop(number).complete:
                self._send("cancel", {"request": number})

    def _send(self, op: str, fields: Mapping[str, Any], body: bytes = b"") -> int:
        number = next(self._ids)
        envelope = {"op": op, "token": self._token, "generation": self.generation}
        self._write(wire.encode({**envelope, **fields, "id": number}, body))
        return number

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        # The last two come of a malformed reply, which a host in a sandbox may send.
        with suppress(EOFError, OSError, HostError, KeyError, TypeError):
            while True:
                frame = await wire.read_frame(reader)
                if replies := self._pending.get(frame.header.pop("id", None)):
                    replies.add(frame)

    def _hang_up(self, _receiver: object) -> None:
        self._abort()
        for replies in self._pending.values():
            replies.fail(ConnectionLost(replies.op))


async def connect(state_dir: Path, hello: Mapping[str, Any], *, start: bool) -> Connection:
    """Reach the state directory's host. With `start`, start one if there is none."""
    try:
        socket = paths.socket_path(state_dir, "host")
        async with asyncio.timeout(CONNECT_TIMEOUT):
            return await _keep_trying(state_dir, socket, hello, start)
    except TimeoutError:
        message = f"no host answered at {socket} within {CONNECT_TIMEOUT:g} s"
        raise HostUnavailable(f"{message}; {log_hint(state_dir)}", "timeout") from None
    except OSError as error:
        raise HostUnavailable(f"cannot reach the host of {state_dir}: {error}") from error


async def _keep_trying(
    state_dir: Path, socket: Path, hello: Mapping[str, Any], start: bool
) -> Connection:
    started = False
    while True:
        host = _sole_host(state_dir)
        try:
            return await dial(socket, token_of(state_dir), hello, HELLO_TIMEOUT)
        except (FileNotFoundError, ConnectionError, ConnectionLost):
            pass
        except HostUnavailable:
            if not start:
                raise
        if host is not None:
            with suppress(ProcessLookupError):
                os.kill(host, ownership.RESTORE_SIGNAL)
        elif not start:
            raise HostUnavailable(f"no host is running at {socket}", "not_running")
        elif not started and (started := await start_host(state_dir)):
            continue
        await asyncio.sleep(_RETRY_INTERVAL)


def _sole_host(state_dir: Path) -> int | None:
    hosts = ownership.live_hosts(state_dir)
    if len(hosts) > 1:
        pids = " and ".join(map(str, hosts))
        message = f"the hosts with pids {pids} both claim {state_dir}; `gateway stop` ends them"
        raise HostUnavailable(message, "conflict")
    return hosts[0] if hosts else None


def token_of(state_dir: Path) -> str:
    return (paths.host_dir(state_dir) / "token").read_text()


async def dial(socket: Path, token: str, hello: Mapping[str, Any], timeout: float) -> Connection:
    """One attempt to connect to a host, which has `timeout` seconds to answer."""
    reader, writer = await asyncio.open_unix_connection(socket, limit=wire.MAX_FRAME)
    return await Connection(reader, writer.write, writer.transport.abort, token).opened(
        hello, timeout
    )
