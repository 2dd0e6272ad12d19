"""Operations on other machines."""

import asyncio
from contextlib import suppress

from gateway.base.redaction import Redactor
from gateway.contract.extension import Extension, NoParams, Operation
from gateway.hosts.client import HostError
from gateway.hosts.requests import PING_TIMEOUT
from gateway.machines.listing import MachineJson, machine_json
from gateway.machines.machines import Machines
from gateway.sessions.pool import ProcessPool


class MachineOperations(Extension):
    def __init__(self, machines: Machines, pool: ProcessPool, redact: Redactor) -> None:
        self._machines, self._pool, self._redact = machines, pool, redact
        self.operations = [
            Operation("machines.list", "The other machines", NoParams, self.list_with_hosts),
            Operation("machines.apply", "Note which are forgotten", NoParams, self.apply),
        ]

    def listing(self) -> list[MachineJson]:
        """Those in the config, and any other on which a session still has an agent."""
        configured, found = self._machines.others, []
        for machine in dict.fromkeys([*configured, *self._machines.ever_used]):
            live = len(self._pool.sessions(machine.name))
            if machine.link and (live or machine in configured):
                entry = machine_json(machine.config.current, machine.link, live)
                entry["problem"] = entry["problem"] and self._redact(entry["problem"])
                found.append(entry)
        return found

    async def list_with_hosts(self, _: NoParams) -> object:
        listed = self.listing()
        outdated = await asyncio.gather(*(self._is_outdated(entry["name"]) for entry in listed))
        return [{**e, "host_outdated": is_so} for e, is_so in zip(listed, outdated, strict=True)]

    async def apply(self, _: NoParams) -> object:
        await self._machines.apply()
        return {}

    async def _is_outdated(self, name: str) -> bool | None:
        """Whether its host runs other code than is installed there. None if it does not say."""
        if (link := self._machines.of(name).link) and link.is_up:
            with suppress(HostError, TimeoutError):
                async with asyncio.timeout(PING_TIMEOUT):
                    return await link.host.can_upgrade()
        return None
