"""The requests that any host takes, with types."""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Self
from weakref import WeakValueDictionary

from gateway.host import files
from gateway.host.errors import HostError
from gateway.host.results import CompletedProcess, Exit, HostInfo, LaunchInfo, Output
from gateway.host.wire import Frame
from gateway.hosts.connection import Connection
from gateway.hosts.errors import ConnectionLost, HostUnavailable

REQUEST_TIMEOUT = 30.0
TIMEOUT_MARGIN = 5.0
PING_TIMEOUT = 3.0
#: How much output one `follow` asks for. It bounds what piles up here, and what stays untrimmed.
FOLLOW_WINDOW = 256 << 10
_RESENDS = 2
_UPGRADE_TIMEOUT = 60.0
_UPGRADE_RETRY = 2.0
_REPEATABLE = frozenset(
    {"ping", "spawn", "write", "read", "stop", "forget", "launches", "upgrade", *files.OPERATIONS}
)


class Client(ABC):
    """Connects on first use, and again whenever the connection has been lost."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._connecting: asyncio.Task[Connection] | None = None
        self._write_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    @property
    def python(self) -> str:
        return sys.executable

    @property
    def info(self) -> HostInfo | None:
        """The host at the other end of the current connection, if there is one."""
        return self._connection.info if self._connection and self._connection.is_open else None

    async def close(self) -> None:
        """Disconnect for good. The host and its children carry on."""
        self._closed = True
        if self._connecting:
            self._connecting.cancel()
            await asyncio.wait([self._connecting])
        if self._connection:
            await self._connection.close()

    async def disconnected(self) -> None:
        """Return when the current connection is lost, or at once if there is none."""
        if self._connection:
            await self._connection.wait_closed()

    async def ping(self) -> HostInfo:
        return self._note_info((await self._call("ping", {}, PING_TIMEOUT)).header)

    async def can_upgrade(self) -> bool:
        """Whether the host has other code on its own disk, and is able to execute it in place."""
        reply = (await self._call("ping", {"source": True}, REQUEST_TIMEOUT)).header
        return reply.get("source_build") not in (None, self._note_info(reply).build)

    async def upgrade_if_outdated(self) -> bool:
        """Upgrade the host in place if it `can_upgrade`, and return whether it did.

        It keeps trying for as long as a command holds the host back. If the new code does not
        start, it fails with the code `upgrade_failed`, and the host carries on.
        """
        while await self.can_upgrade():
            try:
                self._note_info((await self._call("upgrade", {}, _UPGRADE_TIMEOUT)).header)
            except HostError as error:
                if error.code != "busy":
                    raise
                await asyncio.sleep(_UPGRADE_RETRY)
            else:
                return True
        return False

    async def attached_services(self) -> int:
        """How many live services would end with the host, as they are not detached."""
        return int((await self._call("ping", {}, REQUEST_TIMEOUT)).header["attached"])

    async def spool_errors(self) -> dict[str, str]:
        """By launch, why its output cannot be written. A host of the first release does not say."""
        return dict((await self._call("ping", {}, PING_TIMEOUT)).header.get("spool_errors", {}))

    async def spawn(
        self,
        launch: str,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        terminal: bool = False,
        persist: bool = False,
    ) -> int:
        """Start a process and return its pid. Until forgotten, a launch never starts twice."""
        fields = {"launch": launch, "argv": list(argv), "cwd": cwd, "env": dict(env)}
        options = {"terminal": terminal, "persist": persist}
        return int((await self._call("spawn", fields | options, REQUEST_TIMEOUT)).header["pid"])

    async def write(self, launch: str, seq: int, data: bytes) -> None:
        """Queue whole lines for stdin, unless `seq` is not above the last one accepted.

        Fails with the code `input_full`, leaving `seq` unused, while the child is far behind.
        """
        # A write that is being resent must not be overtaken: its `seq` would then count as used.
        async with self._write_locks.setdefault(launch, asyncio.Lock()):
            await self._call("write", {"launch": launch, "seq": seq}, REQUEST_TIMEOUT, data)

    async def read(self, launch: str, offset: int, *, trim: int = 0, wait: float = 0) -> Output:
        """Return stdout from `offset`, waiting up to `wait` seconds for some or for the exit.

        Output before `trim` is given up. A child whose output is never trimmed ends up blocked.
        """
        fields = {"launch": launch, "offset": offset, "trim": trim, "wait": wait}
        return _output_in(await self._call("read", fields, _reply_timeout(wait)))

    async def follow(
        self, launch: str, offset: int, *, trim: int, wait: float, batch: Sequence[str] = ()
    ) -> AsyncGenerator[Output]:
        """Like `read`, but yield output as it comes, at least once, for one request.

        It ends after about `FOLLOW_WINDOW` bytes, at the exit, or after `wait` seconds without
        output, and may end sooner: ask again from there. Close it to stop early.
        Lines that begin with one of `batch` may wait a moment for the lines behind them.
        """
        fields = {
            "launch": launch,
            "trim": min(trim, offset),
            "wait": wait,
            "window": FOLLOW_WINDOW,
            "batch": list(batch),
        }
        for resends_left in range(_RESENDS, -1, -1):
            try:
                connection = await self._connected()
                replies = connection.stream(
                    "read", {**fields, "offset": offset}, _reply_timeout(wait)
                )
                async with aclosing(replies):
                    async for reply in replies:
                        offset = reply.header["end"]
                        yield _output_in(reply)
                return
            except ConnectionLost:
                if not resends_left:
                    raise

    async def stop(self, launch: str) -> Exit | None:
        """End a launch's whole tree, or try its survivors again. None: nothing was there."""
        return _exit_in((await self._call("stop", {"launch": launch}, REQUEST_TIMEOUT)).header)

    async def forget(self, launch: str) -> None:
        """Stop a launch and delete all trace of it. Fails if any process survives."""
        await self._call("forget", {"launch": launch}, REQUEST_TIMEOUT)

    async def launches(self) -> list[LaunchInfo]:
        reply = (await self._call("launches", {}, REQUEST_TIMEOUT)).header
        return [LaunchInfo(row["id"], row["pid"], row["alive"]) for row in reply["launches"]]

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
    ) -> CompletedProcess:
        """Run a one-off command, and keep the last MiB of each of its outputs."""
        reply, data = await self._run(argv, cwd, env, timeout, stdin)
        split = reply["stdout_size"]
        stdout, stderr = (part.decode(errors="replace") for part in (data[:split], data[split:]))
        return CompletedProcess(reply["code"], stdout, stderr, reply["timed_out"])

    async def file_request(self, op: str, fields: Mapping[str, Any], body: bytes) -> files.Reply:
        return await self._call(op, fields, REQUEST_TIMEOUT, body)

    async def watch_terminal(self, pid: int, offset: int, wait: float) -> tuple[bytes, int, bool]:
        """Return a terminal's output from `offset`, its end, and whether the terminal is closed."""
        fields = {"pid": pid, "offset": offset, "wait": wait}
        reply, data = await self._call("terminal.read", fields, _reply_timeout(wait))
        return data, reply["end"], reply["closed"]

    async def type_into_terminal(self, pid: int, data: bytes) -> None:
        await self._call("terminal.write", {"pid": pid}, REQUEST_TIMEOUT, data)

    async def resize_terminal(self, pid: int, columns: int, rows: int) -> None:
        """The size holds, and this client counts as attached, until it disconnects."""
        fields = {"pid": pid, "columns": columns, "rows": rows}
        await self._call("terminal.resize", fields, REQUEST_TIMEOUT)

    async def request(
        self, op: str, *, timeout: float | None = None, **fields: Any
    ) -> dict[str, Any]:
        """Send any operation, for `Gateway.host`. The reply may take longer than `timeout`."""
        if timeout is not None:
            fields["timeout"] = timeout
        reply_timeout = _reply_timeout(timeout)
        if op.startswith("service."):  # Their `timeout`, 30 s if absent, covers only the waiting.
            reply_timeout += REQUEST_TIMEOUT
        return (await self._call(op, fields, reply_timeout)).header

    def _note_info(self, reply: Mapping[str, Any]) -> HostInfo:
        """A connection outlasts an upgrade, so the build in its `hello` may be out of date."""
        info = HostInfo(reply["pid"], reply["protocol"], reply["build"])
        if self._connection:
            self._connection.info = info
        return info

    async def _run(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], timeout: float, stdin: bytes
    ) -> Frame:
        fields = {"argv": list(argv), "cwd": cwd, "env": dict(env), "timeout": timeout}
        return await self._call("run", fields, _reply_timeout(timeout), stdin)

    async def _call(
        self, op: str, fields: Mapping[str, Any], timeout: float, body: bytes = b""
    ) -> Frame:
        for _ in range(_RESENDS if op in _REPEATABLE else 0):
            with suppress(ConnectionLost):
                return await (await self._connected()).call(op, fields, timeout, body)
        return await (await self._connected()).call(op, fields, timeout, body)

    async def _connected(self) -> Connection:
        """Return the open connection. Callers that find none share one attempt to make it."""
        if self._closed:
            raise HostUnavailable("the host client is closed", "closed")
        if self._connection and self._connection.is_open:
            return self._connection
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._reconnect())
            # Every caller may have been cancelled by the time the attempt fails.
            self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
        attempt = self._connecting
        await asyncio.wait([attempt])
        if attempt.cancelled():
            raise HostUnavailable("the host client is closed", "closed")
        return attempt.result()

    @abstractmethod
    async def _reconnect(self) -> Connection:
        """Make a connection, and keep it in `_connection`."""


def _reply_timeout(own_timeout: float | None) -> float:
    return own_timeout + TIMEOUT_MARGIN if own_timeout else REQUEST_TIMEOUT


def _output_in(reply: Frame) -> Output:
    header = reply.header
    return Output(reply.body, header["end"], _exit_in(header), header.get("written_at"))


def _exit_in(reply: Mapping[str, Any]) -> Exit | None:
    return Exit.from_json(reply["exit"]) if reply["exit"] else None
