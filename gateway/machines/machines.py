"""All machines: finding one by its name, and keeping a link to each that the config names."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, cancel
from gateway.config.machines import MachineInfo
from gateway.config.model import Config, LiveConfig
from gateway.contract.extension import StoreError
from gateway.host.notifier import Notifier
from gateway.hosts.client import HostClient
from gateway.links.links import Links
from gateway.links.remote import Remote, reach
from gateway.machines import records
from gateway.machines.link import MachineLink
from gateway.machines.machine import Machine
from gateway.machines.visits import FORGOTTEN
from gateway.store.database import Database


@dataclass(frozen=True, slots=True)
class MachineChanged:
    """An event: another machine has a new status."""

    name: str


class Machines:
    def __init__(
        self, config: LiveConfig, db: Database, host: HostClient, bus: EventBus, redact: Redactor
    ) -> None:
        self.own = Machine(config, host, db, bus)
        self.changed = Notifier()  #: Notified with each `MachineChanged`.
        self.owed_a_stop: set[str] = set()  #: Since before this gateway started.
        self._config, self._db, self._bus, self._redact = config, db, bus, redact
        self._links, self._tasks = Links(config), Tasks()
        self._applying = asyncio.Lock()
        self._others: dict[str, Machine] = {}
        #: The task that keeps each link up, and the settings with which it began.
        self._kept: dict[str, tuple[asyncio.Task[None], object]] = {}

    @property
    def others(self) -> list[Machine]:
        """Those in the config."""
        return [self.of(name) for name in self._config.current.machines]

    @property
    def ever_used(self) -> list[Machine]:
        """The others that this gateway has had to do with, in the config or not."""
        return list(self._others.values())

    @property
    def connected(self) -> list[Machine]:
        """The gateway's own first."""
        return [self.own, *(other for other in self.others if other.status == "connected")]

    def of(self, name: str | None) -> Machine:
        """None is the gateway's own. One that is not in the config is out of reach."""
        if name is None:
            return self.own
        if name not in self._others:
            config = self._config.on(name)
            link = MachineLink(name, config, partial(self._announce, name))
            self._others[name] = Machine(config, link, self._db, self._bus)
        return self._others[name]

    def for_agent(self, agent: str) -> list[Machine]:
        """Those on which its new sessions may be placed."""
        config = self._config.current
        if agent in config.agents and config.agents[agent].machine:
            return [self.of(name) for name in config.machines_of(agent)]
        return [self.own]

    async def recover(self) -> None:
        for info in await self._db.read(records.known):
            self._config.learn(info)
            await self.of(info.name).hosts.recover()
        self.owed_a_stop = await self._db.read(records.owed_a_stop)
        await self.own.hosts.recover()

    async def apply(self) -> None:
        """Make the links match the config, and the machines that have been forgotten."""
        async with self._applying:
            await self._apply()

    async def _apply(self) -> None:
        config, forgotten = self._config.current, await self._db.read(records.forgotten)
        wanted = {n: _link_settings(config, n) for n in config.machines.keys() - forgotten}
        for name, (task, settings) in list(self._kept.items()):
            if wanted.get(name) != settings:
                await cancel(task)
                self._kept.pop(name, None)
        for name in {*self._others, *forgotten} - wanted.keys():
            if name in forgotten:
                self._link(name).give_up("forgotten", FORGOTTEN)
            else:
                self._link(name).give_up("unreachable", "it is not in the config")
        gateway_id = await self._db.write(records.gateway_id) if wanted else ""
        for name in wanted.keys() - self._kept.keys():
            (link := self._link(name)).expect()
            keep = link.run(partial(reach, self._links.open, gateway_id, name), self._prepare)
            self._kept[name] = self._tasks.spawn(keep, f"link to {name}"), wanted[name]

    async def owe_stops(self) -> None:
        """A stop begins. If the gateway dies during it, the next one finishes it."""
        if self._others:
            with suppress(StoreError):
                await self._db.write(records.owe_stops)

    async def close(self, *, stop: bool) -> None:
        await asyncio.gather(
            *(m.hosts.close(stop=stop) for m in (self.own, *self._others.values()))
        )
        await self._tasks.close()
        await asyncio.gather(*(self._link(name).host.close() for name in self._others))
        await self._links.close()

    async def _prepare(self, remote: Remote) -> None:
        info = remote.info
        if info.name in await self._db.read(records.owed_a_stop):
            await remote.stop_host()
            await self._db.write(records.set_stop_owed, info.name, False)
        self.owed_a_stop.discard(info.name)
        await self.learn(info)

    async def learn(self, info: MachineInfo) -> None:
        await self._db.write(records.save, info)
        self._config.learn(info)
        self._redact.add(self._config.on(info.name).current.sensitive)

    def _link(self, name: str) -> MachineLink:
        link = self.of(name).link
        assert link
        return link

    def _announce(self, name: str) -> None:
        self.changed.notify_all()
        self._bus.publish(MachineChanged(name))


def _link_settings(config: Config, name: str) -> object:
    """A change to these needs a new stream, which costs the commands that are under way."""
    settings = config.machines[name]
    return settings.ssh or config.fleet, settings.program, settings.wait
