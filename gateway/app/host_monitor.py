"""Keeping a host running, and bringing an outdated one up to date at no cost to its work."""

import asyncio
import contextlib
import logging

from gateway.app.strays import end_strays
from gateway.base.tasks import describe, keep_running
from gateway.host.identity import build_id, source_build
from gateway.hosts.client import HostError
from gateway.machines.machine import Machine
from gateway.sessions.launch import Launcher
from gateway.sessions.pool import ProcessPool

log = logging.getLogger(__name__)

_RECHECK_EVERY = 2.0
_RETRY_REFUSED_AFTER = 60.0


class HostMonitor:
    def __init__(self, machine: Machine, pool: ProcessPool, launcher: Launcher) -> None:
        self._machine, self._hosts, self._host = machine, machine.hosts, machine.hosts.own
        self._pool, self._launcher = pool, launcher
        self._build = build_id()
        self._replacing = asyncio.Lock()
        self._failure: str | None = None
        self._refusal: str | None = None  # Why the host did not upgrade.

    @property
    def problem(self) -> str | None:
        return self._failure or (self._refusal if self.outdated else None)

    @property
    def pid(self) -> int | None:
        return self._host.info.pid if self._host.info else None

    @property
    def outdated(self) -> bool:
        return self._host.info is not None and self._host.info.build != self._build

    @property
    def replacement_pending(self) -> bool:
        return self.outdated and not self._refusal

    async def run(self) -> None:
        def failed(error: Exception) -> None:
            self._failure = describe(error)
            log.error("host: %s", self._failure)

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
            self._failure = None
            await end_strays(self._machine, self._pool, self._launcher)
            while self.outdated:
                if pause := await self._update():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._host.disconnected(), pause)
            await self._host.disconnected()

    async def _update(self) -> float:
        """Upgrade the host, or replace an idle one that cannot. Return when to try again."""
        try:
            upgraded = await self._host.upgrade_if_outdated()
        except HostError as error:
            if error.code != "upgrade_failed":
                raise
            # It is not replaced either, since the next host might not start.
            self._refusal = str(error)
            log.error("%s", error)
            return _RETRY_REFUSED_AFTER
        self._refusal = None
        if upgraded:  # The files may have changed since this gateway started.
            on_disk = await asyncio.to_thread(source_build)
            self._build = on_disk or self._build
            log.info("the host was upgraded")
        elif self.outdated and await self._is_replaceable():
            await self.replace()
        return 0 if upgraded or not self.outdated else _RECHECK_EVERY

    async def _is_replaceable(self) -> bool:
        if await self._hosts.attached_services():
            return False
        return all(session.process.evictable for session in self._pool.sessions(None))
