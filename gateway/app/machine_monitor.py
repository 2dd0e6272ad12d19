"""Looking after the hosts of other machines, and passing on what becomes of their links."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn

from gateway.app.strays import end_strays
from gateway.base.events import EventBus
from gateway.base.tasks import KeyedWorkers
from gateway.config.machines import MachineInfo
from gateway.hosts.client import HostError, HostUnavailable
from gateway.machines.machine import Machine
from gateway.machines.machines import MachineChanged, Machines
from gateway.sessions.launch import Launcher
from gateway.sessions.manager import SessionManager
from gateway.sessions.pool import ProcessPool
from gateway.tools.relays import ToolRelays

log = logging.getLogger(__name__)

_TEND_EVERY = 60.0


class MachineMonitor:
    def __init__(
        self,
        machines: Machines,
        sessions: SessionManager,
        pool: ProcessPool,
        launcher: Launcher,
        relays: ToolRelays,
        bus: EventBus,
    ) -> None:
        self._machines, self._sessions = machines, sessions
        self._pool, self._launcher, self._relays = pool, launcher, relays
        self._workers = KeyedWorkers("machine", self._tend)
        self._bus = bus
        self._refreshed_for: dict[str, MachineInfo | None] = {}

    async def run(self) -> NoReturn:
        """It begins once the sessions are loaded, or their agents would pass for strays."""
        stop_listening = self._bus.listen(MachineChanged, self._changed)
        try:
            while True:
                for machine in self._machines.others:
                    self._workers.wake(machine.name or "")
                await asyncio.sleep(_TEND_EVERY)
        finally:
            stop_listening()
            await self._workers.close()

    def _changed(self, event: MachineChanged) -> None:
        self._pool.recheck(event.name)
        self._workers.wake(event.name)

    async def _tend(self, name: str) -> None:
        machine = self._machines.of(name)
        if machine.status == "connected":
            self._relays.tend(name)
            if self._refreshed_for.get(name) != (info := machine.config.current.machine):
                await self._sessions.refresh_on(name)
                self._refreshed_for[name] = info
            with suppress(HostUnavailable):  # Its return wakes this again.
                await end_strays(machine, self._pool, self._launcher)
                await _upgrade(machine)


async def _upgrade(machine: Machine) -> None:
    """Have its host take up whatever has been installed there since it started."""
    assert machine.link
    try:
        if await machine.link.host.upgrade_if_outdated():
            log.info("the host of the machine %s was upgraded", machine.name)
    except HostError as error:
        if error.code != "upgrade_failed":
            raise
        if str(error) != machine.link.upgrade_error:
            log.error("the machine %s: %s", machine.name, error)
        machine.link.upgrade_error = str(error)
    else:
        machine.link.upgrade_error = ""
