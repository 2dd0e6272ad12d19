"""Keeping the link to one machine up, and knowing whether it is."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NoReturn

from gateway.base.backoff import backoff
from gateway.base.markdown import shorten
from gateway.base.tasks import describe
from gateway.config.model import LiveConfig
from gateway.host.notifier import Notifier
from gateway.hosts.client import HostError
from gateway.hosts.connection import Connection
from gateway.hosts.errors import Unreachable
from gateway.hosts.remote import RemoteClient
from gateway.links.greeting import MAX_PROBLEM
from gateway.links.remote import Remote
from gateway.links.stream import LinkError

log = logging.getLogger(__name__)

#: While it is "connecting", requests wait and nobody is told: most losses are over by then.
Status = Literal["connecting", "connected", "unreachable", "forgotten"]

_FIRST_GRACE = 10.0
_GRACE = 4.0  # With the heartbeat's 9 s, a loss is told of within 15 s.
_PING_EVERY = 3.0
_MIN_LEASE = 3600.0  # What agents have on the gateway's own machine, while no gateway runs.


class MachineLink:
    """A `Dialer` that outlasts its streams."""

    def __init__(self, name: str, config: LiveConfig, on_change: Callable[[], None]) -> None:
        """`config` is the one on that machine."""
        self.name, self._config, self._on_change = name, config, on_change
        self.host = RemoteClient(self)
        self.status: Status = "unreachable"
        self.since = time.time()  #: When it was last reached, or lost.
        self.problem = "it is not in the config"
        self.losses = 0
        self.upgrade_error = ""  #: Why its host cannot run the code that is installed there.
        #: As `Client.spool_errors`, at the last ping.
        self.spool_errors: dict[str, str] = {}
        self._remote: Remote | None = None
        self._changed = Notifier()
        self._grace: asyncio.TimerHandle | None = None

    @property
    def python(self) -> str:
        info = self._config.current.machine
        return info.python if info else ""

    @property
    def is_up(self) -> bool:
        """Unlike `status`, it is false as soon as any request can have failed for a loss."""
        return self.status == "connected" and self._is_open()

    async def dial(self, socket: str, hello: Mapping[str, Any]) -> Connection:
        await self._changed.wait_for(
            lambda: self._is_open() or self.status in ("unreachable", "forgotten")
        )
        if not (self._remote and self._is_open()):
            raise Unreachable(self.name, forgotten=self.status == "forgotten")
        return await self._remote.dial(socket, hello)

    async def back(self, seconds: float) -> bool:
        """Whether it is up within so long."""
        await self._changed.wait_for(lambda: self.is_up or self.status == "forgotten", seconds)
        return self.is_up

    def expect(self) -> None:
        """`run` is about to begin."""
        self.problem = ""
        self._allow(_FIRST_GRACE)

    def give_up(self, status: Literal["unreachable", "forgotten"], problem: str) -> None:
        self.problem = problem
        self._set(status)

    async def run(
        self,
        reach: Callable[[], AbstractAsyncContextManager[Remote]],
        prepare: Callable[[Remote], Awaitable[None]],
    ) -> NoReturn:
        """`prepare` has each new stream to itself."""
        pauses = backoff(0.1, 2)
        while True:
            began, least_pause = time.monotonic(), 0.0
            try:
                async with reach() as remote:
                    await prepare(remote)
                    problem = await self._use(remote)
            except Exception as error:
                problem = shorten(describe(error), MAX_PROBLEM)
                least_pause = error.retry_after if isinstance(error, LinkError) else 0
                if not isinstance(error, OSError | HostError) and problem != self.problem:
                    log.exception("the link to the machine %s failed", self.name)
            if problem != self.problem:
                log.warning("the machine %s cannot be reached: %s", self.name, problem)
            self.problem = problem
            if time.monotonic() - began > _GRACE:
                pauses = backoff(0.1, 2)
            await asyncio.sleep(max(next(pauses), least_pause))

    async def _use(self, remote: Remote) -> str:
        """Until the stream is lost, or the host stops answering. Returns how it was lost."""
        self.host.lease = max(self._config.current.machines[self.name].wait, _MIN_LEASE)
        self._remote = remote
        self._changed.notify_all()
        try:
            while remote.is_open:
                await self._ping(remote)
                await asyncio.wait([remote.lost], timeout=_PING_EVERY)
            return await remote.lost
        finally:
            self._remote, self.spool_errors = None, {}
            if self.status == "connected":
                self.losses, self.since = self.losses + 1, time.time()
                self._allow(_GRACE)

    async def _ping(self, remote: Remote) -> None:
        """A request that outlived its stream would wait for the next, which waits for this."""
        ping = asyncio.create_task(self.host.request("ping"))
        try:
            either: list[asyncio.Task[Any]] = [ping, remote.lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            ping.cancel()
        if ping.done():
            self.spool_errors = dict(ping.result().get("spool_errors", {}))
            if self.status != "connected":
                log.info("the machine %s is connected", self.name)
                self.problem, self.since = "", time.time()
                self._set("connected")

    def _is_open(self) -> bool:
        return self._remote is not None and self._remote.is_open

    def _allow(self, seconds: float) -> None:
        self._set("connecting")
        self._grace = asyncio.get_running_loop().call_later(seconds, self._set, "unreachable")

    def _set(self, status: Status) -> None:
        if self._grace:
            self._grace.cancel()
        self.status, self._grace = status, None
        self._changed.notify_all()
        self._on_change()
