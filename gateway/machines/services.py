"""The `service.*` operations across machines. One that does not answer holds up no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

from gateway.base.events import EventBus
from gateway.base.tasks import KeyedWorkers, unless
from gateway.base.wording import unknown_name
from gateway.host.notifier import Notifier
from gateway.hosts.client import HostError
from gateway.machines.machine import OWN_MACHINE, Machine
from gateway.machines.machines import MachineChanged, Machines
from gateway.sandboxes.services import Json, is_folder, is_live

log = logging.getLogger(__name__)

T = TypeVar("T")

#: How long a list waits for another machine, whose loss takes much longer to be noticed.
_PATIENCE = 3.0
_LONG_POLL = 3600.0
_PAUSE, _PAUSE_AFTER_FAILURE = 0.1, 1.0


class Services:
    def __init__(self, machines: Machines, bus: EventBus) -> None:
        self._machines, self._bus = machines, bus
        #: The completions of other machines that await acknowledgement, by their ids here.
        self._fetched: dict[str, Json] = {}
        self._changed = Notifier()

    async def run(self) -> NoReturn:
        """Keep fetching the completions of each machine that is in reach."""
        workers = KeyedWorkers("completions of", self._fetch_completions)
        stop_listening = self._bus.listen(MachineChanged, lambda event: workers.wake(event.name))
        try:
            for machine in self._machines.others:
                workers.wake(machine.name or "")
            while True:
                await asyncio.Future()
        finally:
            stop_listening()
            await workers.close()

    async def request(self, op: str, *, machine: str | None = None, **fields: Any) -> Json:
        """As `ServiceRouter.request`. With no `machine`, the operator's may be for any."""
        own, workspace = self._machines.own, fields.get("workspace")
        if fields.get("within"):
            return await self._machines.of(machine).services.request(op, **fields)
        if op == "service.completions":
            return await self._completions(fields)
        if op == "service.acknowledge" and str(fields.get("completion")).startswith("@"):
            self._fetched.pop(fields["completion"], None)
            self._changed.notify_all()
            return {}
        if machine is not None:
            return await self._named(machine).services.request(op, **fields)
        anywhere = self._machines.others and (workspace is None or is_folder(workspace))
        if not anywhere or op in ("service.start", "service.acknowledge"):
            return await own.services.request(op, **fields)
        if op == "service.list":
            return await self._list(fields)
        return await (await self._find(fields)).services.request(op, **fields)

    def _named(self, name: str) -> Machine:
        if name == OWN_MACHINE:
            return self._machines.own
        if name not in (known := self._machines.own.config.current.machines):
            raise HostError(unknown_name("machine", name, known), "unknown_machine")
        return self._machines.of(name)

    async def _list(self, fields: Json) -> Json:
        answers = await self._ask_all(lambda m: m.services.request("service.list", **fields))
        services = [status for reply in answers.values() for status in reply["services"]]
        return {"services": sorted(services, key=lambda status: not is_live(status))}

    async def _find(self, fields: Json) -> Machine:
        """The machine that has the service, a live one before one that has ended."""
        name, workspace = fields.get("name"), fields.get("workspace")

        async def describe(machine: Machine) -> Json | HostError:
            try:
                return await machine.services.request(
                    "service.describe", workspace=workspace, name=name
                )
            except HostError as error:
                if error.code not in ("unknown_service", "ambiguous"):
                    raise
                return error

        answers = await self._ask_all(describe)
        found = {m: reply["service"] for m, reply in answers.items() if isinstance(reply, dict)}
        unclear = [m for m, e in answers.items() if getattr(e, "code", "") == "ambiguous"]
        places = [*unclear, *(m for m, status in found.items() if is_live(status))] or [*found]
        if len(places) > 1:
            message = f"{name} names a service on {_names(places)}: give the machine"
            raise HostError(message, "ambiguous")
        if not places and (silent := [m for m in self._machines.others if m not in answers]):
            message = f"there is no service {name!r} in reach, and no answer from {_names(silent)}"
            raise HostError(message, "unknown_service")
        return places[0] if places else self._machines.own

    async def _ask_all(self, ask: Callable[[Machine], Awaitable[T]]) -> dict[Machine, T]:
        """The answer of each that gives one. Only a failure of the gateway's own is raised."""

        async def ask_own() -> None:
            answers[own] = await ask(own)

        async def ask_other(machine: Machine) -> None:
            with suppress(HostError, TimeoutError):
                answers[machine] = await asyncio.wait_for(ask(machine), _PATIENCE)

        own, *others = machines = self._machines.connected
        answers: dict[Machine, T] = {}
        await asyncio.gather(ask_own(), *map(ask_other, others))
        return {machine: answers[machine] for machine in machines if machine in answers}

    async def _completions(self, fields: Json) -> Json:
        """Wait at the gateway's own machine, but only until another has one."""
        if not self._fetched:
            own = self._machines.own.services.request("service.completions", **fields)
            reply = await unless(own, self._changed.wait_for(lambda: self._fetched))
            if reply is not None:
                return reply
        return {"completions": list(self._fetched.values())}

    async def _fetch_completions(self, name: str) -> None:
        machine = self._machines.of(name)
        while machine.status == "connected":
            try:
                reply = await machine.services.request("service.completions", timeout=_LONG_POLL)
                await self._hand_over(name, reply["completions"])
                for each in reply["completions"]:
                    await machine.services.request("service.acknowledge", completion=each["id"])
            except HostError as error:  # Its host keeps them, and each wakes its owner only once.
                log.debug("no completions from %s for now: %s", name, error)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)
            await asyncio.sleep(_PAUSE)

    async def _hand_over(self, name: str, completions: list[Json]) -> None:
        """Until they are acknowledged here. The name keeps an id from posing as another's."""
        ids = [f"@{name}/{each['id']}" for each in completions]
        self._fetched |= {i: each | {"id": i} for i, each in zip(ids, completions, strict=True)}
        self._changed.notify_all()
        await self._changed.wait_for(lambda: self._fetched.keys().isdisjoint(ids))


def _names(machines: Sequence[Machine]) -> str:
    return " and ".join(m.name or f"the gateway's own machine ({OWN_MACHINE})" for m in machines)
