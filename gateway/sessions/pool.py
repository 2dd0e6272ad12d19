"""Each machine's limit on live agents. Sessions get a slot in the order in which they asked."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gateway.base.markdown import code
from gateway.base.tasks import Tasks, wait_for
from gateway.config.model import Config, LiveConfig
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.sessions.message import PLUGIN_KEY_PREFIX
from gateway.sessions.terminal import OpenTerminal

if TYPE_CHECKING:
    from gateway.sessions.session import Session

_RECHECK_EVERY = 60.0  # A task that keeps its agent from eviction grows old without any event.
#: If a child has waited so long, and every slot is held by a parent that cannot be evicted, it may
#: be waiting for its own parent. It then runs beyond the limit.
_DEADLOCK_AFTER = 30.0
_TERMINAL_POLL = 0.5
_EXIT_TIMEOUT = 10.0


@dataclass
class _Slots:
    """One machine's, by the sessions' ids."""

    holders: dict[str, Session] = field(default_factory=dict)
    waiting: dict[str, asyncio.Event] = field(default_factory=dict)
    #: The holders whose early start is under way, each with the config under which that began.
    reserved: dict[str, Config] = field(default_factory=dict)


class ProcessPool:
    """Hands out the `max_live` slots, and owns the tasks that follow the processes."""

    def __init__(self, config: LiveConfig, machines: Machines) -> None:
        self._config, self._machines = config, machines
        self._slots: defaultdict[str | None, _Slots] = defaultdict(_Slots)
        self._tasks = Tasks()
        self._open = asyncio.Event()
        self._open.set()

    def sessions(self, machine: str | None) -> list[Session]:
        """The sessions that have a slot there."""
        return list(self._slots[machine].holders.values())

    def load(self, machine: Machine) -> int:
        """How many sessions have a slot there, or wait for one."""
        slots = self._slots[machine.name]
        return len(slots.holders) + len(slots.waiting)

    def counts(self, session_id: str, machine: Machine) -> bool:
        """Whether a session is part of that `load`."""
        slots = self._slots[machine.name]
        return session_id in slots.holders or session_id in slots.waiting

    def run(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        """Own the task that looks after one session's process."""
        return self._tasks.spawn(work, name)

    async def acquire(self, session: Session) -> bool:
        """Wait until the session may start its agent. False if it should look again first."""
        await self._open.wait()
        await self._wait_for_terminal(session)
        return await self._wait_for_slot(session) and self._open.is_set()

    def reserve(self, session: Session) -> bool:
        """Take a slot for an early start, if one is free. Until `confirm`, anybody may take it."""
        machine = self._machines.of(session.record.machine)
        slots = self._slots[machine.name]
        if machine.status != "connected" or slots.waiting or not self._may_start(session):
            return False
        if len(slots.holders) >= machine.max_live:
            return False
        self.hold(session)
        slots.reserved[session.id] = self._config.current
        return True

    def confirm(self, session: Session) -> bool:
        """Whether a process that has just been started early may stay."""
        config = self._slots[session.record.machine].reserved.pop(session.id, None)
        return config is self._config.current and self._may_start(session)

    def cancel(self, session: Session) -> None:
        """An early start that is under way will not be confirmed."""
        self._slots[session.record.machine].reserved.pop(session.id, None)

    def hold(self, session: Session) -> None:
        """Count a process that is running already."""
        self._slots[session.record.machine].holders[session.id] = session

    def release(self, session: Session) -> None:
        self._slots[session.record.machine].holders.pop(session.id, None)
        self.cancel(session)
        self.recheck(session.record.machine)

    def recheck(self, machine: str | None) -> None:
        """It or one of its sessions has changed, so there may be a slot, or an agent to evict."""
        for woken in self._slots[machine].waiting.values():
            woken.set()

    def pause(self) -> None:
        """Start no agent until `resume`. Messages wait."""
        self._open.clear()

    def resume(self) -> None:
        self._open.set()

    async def end_all(self, reason: Literal["host", "shutdown"]) -> None:
        """For "host", only on the gateway's own machine.

        Whatever goes wrong here, the host's own shutdown still ends the process.
        """
        machines = [None] if reason == "host" else list(self._slots)
        sessions = [session for machine in machines for session in self.sessions(machine)]
        endings = (session.process.end(reason, _EXIT_TIMEOUT) for session in sessions)
        await asyncio.gather(*endings, return_exceptions=True)

    async def close(self) -> None:
        """Stop following the processes, which work on."""
        await self._tasks.close()

    def _may_start(self, session: Session) -> bool:
        state_dir = self._config.current.state_dir
        return self._open.is_set() and not OpenTerminal.of(state_dir, session.id)

    async def _wait_for_terminal(self, session: Session) -> None:
        """Two agents must never work on one conversation."""
        state_dir = self._config.current.state_dir
        while session.has_messages and (terminal := OpenTerminal.of(state_dir, session.id)):
            place = await asyncio.to_thread(terminal.place)
            await session.process.waits_for_terminal(terminal.pid, place)
            while session.has_messages and terminal.is_open:  # noqa: ASYNC110
                await asyncio.sleep(_TERMINAL_POLL)
        await session.process.wait_for_terminal_ended()

    async def _wait_for_slot(self, session: Session) -> bool:
        machine = self._machines.of(session.record.machine)
        slots = self._slots[machine.name]
        for_parent = session.record.is_child and not session.current
        told = for_parent  # The parent's task shows that it waits.
        patience = min(_DEADLOCK_AFTER, self._config.current.sessions.background_grace)
        borrows_at = time.monotonic() + patience if for_parent else math.inf
        slots.waiting[session.id] = woken = asyncio.Event()
        try:
            while session.has_messages and machine.status in ("connected", "connecting"):
                limit, holders = machine.max_live, slots.holders.values()
                lacking = len(holders) + list(slots.waiting).index(session.id) + 1 - limit
                if lacking <= 0:
                    self.hold(session)
                    return True
                if early := [s for s in holders if s.id in slots.reserved and not s.has_messages]:
                    self.release(early[0])
                    continue
                if lacking > sum(map(_is_leaving, holders)):
                    if idlest := _idlest(holders):
                        await idlest.process.evict()
                        continue
                    if borrows_at <= time.monotonic() and all(map(_awaits_children, holders)):
                        self.hold(session)
                        return True
                    if not told and not any(map(_is_about_to_idle, holders)):
                        told, where = True, f" on {code(machine.name)}" if machine.name else ""
                        busy = f"All {limit} places for agents{where} are busy."
                        await session.post(f"{busy} {_what_waits(session)} is waiting.")
                left = borrows_at - time.monotonic()
                await wait_for(woken, left if 0 < left < _RECHECK_EVERY else _RECHECK_EVERY)
            return False
        finally:
            del slots.waiting[session.id]
            self.recheck(machine.name)


def _idlest(sessions: Iterable[Session]) -> Session | None:
    """An early start goes first. A parent that awaits children is needed again, so goes last."""
    idle = [s for s in sessions if s.process.evictable and not s.process.stopping]
    idle = [s for s in idle if s.process.is_early] or idle
    return min(idle, key=lambda s: (_awaits_children(s), s.summary.used_at), default=None)


def _awaits_children(session: Session) -> bool:
    return session.as_parent.has_children


def _what_waits(session: Session) -> str:
    sent = any(not m.key.startswith(PLUGIN_KEY_PREFIX) for m in session.details.messages)
    return "Your message" if sent else "The agent's next turn"


def _is_leaving(session: Session) -> bool:
    return session.process.stopping or not (session.process.launch_id or session.has_messages)


def _is_about_to_idle(session: Session) -> bool:
    return session.view.state == "working" and not session.is_busy
