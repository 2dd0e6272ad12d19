"""The process tree and its memory. This only looks: children are controlled through the host."""

import asyncio
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from gateway.base.tasks import Tasks, describe
from gateway.contract.extension import NoParams
from gateway.hosts import process_tree
from gateway.hosts.process_tree import Entry
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.sessions.manager import SessionManager
from gateway.web.routes import API, Call, Route

log = logging.getLogger(__name__)

_FRESH_FOR = 2.0
_FRESH_ELSEWHERE_FOR = 10.0  # Each look there starts an interpreter.
_PATIENCE = 2.0  # After this, a slow machine is shown as it was last seen.
_WALK_TIMEOUT = 20.0
_ENTRIES = TypeAdapter(list[Entry])


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int | None  #: None for the gateway and the hosts.
    name: str  #: Never the arguments, which may hold secrets.
    role: str | None  #: "gateway", "host" or "agent".
    session: str | None  #: The session of the agent that this is, or descends from.
    memory: int  #: In bytes: PSS, so that they add up, or RSS where the system has no PSS.
    machine: str | None  #: Where `pid` and `parent` are. None is the gateway's own.


@dataclass
class _Sight:
    """The latest look at one machine."""

    processes: Sequence[Process] = ()
    looked_for: object = None
    ended_at: float = 0.0
    looking: asyncio.Task[None] | None = None


class Processes:
    def __init__(self, machines: Machines, sessions: SessionManager, tasks: Tasks) -> None:
        self._machines, self._sessions, self._tasks = machines, sessions, tasks
        self._lock = asyncio.Lock()
        self._sights: defaultdict[str | None, _Sight] = defaultdict(_Sight)
        self.route = Route(
            name="processes",
            description="The process tree with its memory, parents first",
            method="GET",
            path=f"{API}/processes",
            params=NoParams,
            handle=self._list,
        )

    async def tree(self) -> list[Process]:
        """The gateway's own machine first, and then each other that is connected."""
        async with self._lock:
            agents: defaultdict[str | None, dict[int, str]] = defaultdict(dict)
            for view in (session.view for session in self._sessions.active()):
                if view.pid:
                    agents[view.machine][view.pid] = view.id
            machines = self._machines.connected
            begun = [task for m in machines if (task := self._look(m, agents[m.name]))]
            if begun:
                await asyncio.wait(begun, timeout=_PATIENCE)
            if own := self._sights[None].looking:
                await asyncio.wait([own])
            return [p for machine in machines for p in self._sights[machine.name].processes]

    async def _list(self, _: Call, __: NoParams) -> object:
        return [asdict(process) for process in await self.tree()]

    def _look(self, machine: Machine, agents: Mapping[int, str]) -> asyncio.Task[None] | None:
        """Begin a look, unless the last is fresh or still under way."""
        sight, host = self._sights[machine.name], machine.hosts.own.info
        roots = {} if machine.link else {os.getpid(): "gateway"}
        roots |= {host.pid: "host"} if host else {}
        fresh_for = _FRESH_ELSEWHERE_FOR if machine.link else _FRESH_FOR
        same = (roots, agents) == sight.looked_for
        if sight.looking or (same and time.monotonic() - sight.ended_at < fresh_for):
            return None

        async def look() -> None:
            try:
                entries = await _walk(machine, list(roots))
                sight.processes = list(_labelled(entries, machine.name, roots, agents))
            finally:
                sight.looked_for, sight.ended_at = (roots, agents), time.monotonic()
                sight.looking = None

        sight.looking = self._tasks.spawn(look(), "listing processes")
        return sight.looking


async def _walk(machine: Machine, roots: Sequence[int]) -> list[Entry]:
    if not machine.link:
        return await asyncio.to_thread(process_tree.walk, roots)
    if not roots:
        return []
    there = machine.hosts.workspace(None, Path("/"))
    argv = [there.python, "-P", "-m", process_tree.__name__, str(roots[0])]
    try:
        return _ENTRIES.validate_json((await there.run(argv, timeout=_WALK_TIMEOUT)).stdout)
    except (OSError, ValueError) as error:
        log.debug("the machine %s has not listed its processes: %s", machine.name, describe(error))
        return []


def _labelled(
    entries: Sequence[Entry],
    machine: str | None,
    roots: Mapping[int, str],
    agents: Mapping[int, str],
) -> Iterator[Process]:
    """Roles and sessions are worked out here, so that a machine can claim only its own."""
    sessions: dict[int | None, str | None] = {}
    for pid, parent, name, memory in entries:
        role = "agent" if pid in agents else roots.get(pid)
        sessions[pid] = agents.get(pid, sessions.get(parent))
        yield Process(pid, parent, name, role, sessions[pid], memory, machine)
