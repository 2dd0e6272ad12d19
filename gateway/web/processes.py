"""The process tree and its memory. This only looks: children are controlled through the host."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import psutil

from gateway.contract.extension import NoParams
from gateway.hosts.client import HostClient
from gateway.sessions.manager import SessionManager
from gateway.web.routes import API, Call, Route

_FRESH_FOR = 2.0


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int | None  #: None for the gateway and the host.
    name: str  #: Never the arguments, which may hold secrets.
    role: str | None  #: "gateway", "host" or "agent".
    session: str | None  #: The session of the agent that this is, or descends from.
    memory: int  #: In bytes: PSS, so that they add up, or RSS where the system has no PSS.


class Processes:
    def __init__(self, host: HostClient, sessions: SessionManager) -> None:
        self._host, self._sessions = host, sessions
        self._lock = asyncio.Lock()
        self._seen: list[Process] = []
        self._seen_for: object = None
        self._seen_at = 0.0
        self.route = Route(
            name="processes",
            description="The process tree with its memory, parents first",
            method="GET",
            path=f"{API}/processes",
            params=NoParams,
            handle=self._list,
        )

    async def tree(self) -> list[Process]:
        async with self._lock:
            host = self._host.info
            roots = {os.getpid(): "gateway"} | ({host.pid: "host"} if host else {})
            agents = {s.view.pid: s.id for s in self._sessions.active() if s.view.pid}
            if (roots, agents) != self._seen_for or time.monotonic() - self._seen_at > _FRESH_FOR:
                self._seen = await asyncio.to_thread(_walk, roots, agents)
                self._seen_for, self._seen_at = (roots, agents), time.monotonic()
            return self._seen

    async def _list(self, _: Call, __: NoParams) -> object:
        return [asdict(process) for process in await self.tree()]


def _walk(roots: Mapping[int, str], agents: Mapping[int, str]) -> list[Process]:
    children: dict[int | None, list[psutil.Process]] = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[None if process.pid in roots else process.info["ppid"]].append(process)
    children[None].sort(key=lambda process: roots[process.pid])
    found = []
    pending: list[tuple[psutil.Process, int | None, str | None]]
    pending = [(root, None, None) for root in reversed(children.pop(None))]
    while pending:
        process, parent, inherited = pending.pop()
        pid = process.pid
        role = "agent" if pid in agents else roots.get(pid)
        session = agents.get(pid, inherited)
        try:
            found.append(Process(pid, parent, process.name(), role, session, _memory(process)))
        except psutil.Error:
            continue  # It has just ended.
        pending += [(child, pid, session) for child in reversed(children.pop(pid, []))]
    return found


def _memory(process: psutil.Process) -> int:
    try:
        return int(getattr(process.memory_full_info(), "pss", 0) or process.memory_info().rss)
    except psutil.AccessDenied:
        return int(process.memory_info().rss)
