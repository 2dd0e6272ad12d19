"""Keeping a host running, and replacing an outdated one when that costs nothing."""

import asyncio
import contextlib
import logging

from gateway.app.strays import end_strays
from gateway.base.tasks import describe, keep_running
from gateway.host.identity import build_id
from gateway.machines.machine import Machine
from gateway.sessions.launch import Launcher
from gateway.sessions.pool import ProcessPool

log = logging.getLogger(__name__)

_RECHECK_EVERY = 2.0


class HostMonitor:
    def __init__(self, machine: Machine, pool: ProcessPool, launcher: Launcher) -> None:
        self._machine, self._hosts, self._host = machine, machine.hosts, machine.hosts.own
        self._pool, self._launcher = pool, launcher
        self._build = build_id()
        self._replacing = asyncio.Lock()
        self.problem: str | None = None

    @property
    def pid(self) -> int | None:
        return self._host.info.pid if self._host.info else None

    @property
    def outdated(self) -> bool:
        return self._host.info is not None and self._host.info.build != self._build

    async def run(self) -> None:
        def failed(error: Exception) -> None:
            self.problem = describe(error)
            log.error("host: %s", self.problem)

        await keep_running(self._watch, failed)

    async def replace(self) -> int:
        """End every agent, busy or not, and return the new host's pid. Each resumes under it."""
        async with self._replacing:
            self._pool.pause()
            try:
                await self._pool.end_all("host")
                await self._hosts.replace()
                info = await self._host.ping()
                self._build = info.build  # The files may have changed since this gateway started.
                log.info("the host was replaced")
                return info.pid
            finally:
                self._pool.resume()

    async def _watch(self) -> None:
        while True:
            await self._host.ping()
            self.problem = None
            await end_strays(self._machine, self._pool, self._launcher)
            while self.outdated:
                if await self._is_replaceable():
                    await self.replace()
                else:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._host.disconnected(), _RECHECK_EVERY)
            await self._host.disconnected()

    async def _is_replaceable(self) -> bool:
        if await self._hosts.attached_services():
            return False
        return all(session.process.evictable for session in self._pool.sessions(None))
