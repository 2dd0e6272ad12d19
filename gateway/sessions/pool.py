"""The limit on live agents. Sessions get a slot in the order in which they asked."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Literal

from gateway.base.tasks import Tasks, wait_for
from gateway.config.model import LiveConfig
from gateway.sessions.terminal import OpenTerminal

if TYPE_CHECKING:
    from gateway.sessions.session import Session

_RECHECK_EVERY = 60.0  # A task that keeps its agent from eviction grows old without any event.
_TERMINAL_POLL = 0.5
_EXIT_TIMEOUT = 10.0


class ProcessPool:
    """Hands out the `max_live` slots, and owns the tasks that follow the processes."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._holders: set[Session] = set()
        self._waiting: dict[Session, asyncio.Event] = {}
        self._tasks = Tasks()
        self._open = asyncio.Event()
        self._open.set()

    @property
    def sessions(self) -> list[Session]:
        """The sessions that have a slot."""
        return list(self._holders)

    def run(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        """Own the task that looks after one session's process."""
        return self._tasks.spawn(work, name)

    async def acquire(self, session: Session) -> bool:
        """Wait until the session may start its agent. False if it should look again first."""
        await self._open.wait()
        await self._wait_for_terminal(session)
        return await self._wait_for_slot(session) and self._open.is_set()

    def hold(self, session: Session) -> None:
        """Count a process that is running already."""
        self._holders.add(session)

    def release(self, session: Session) -> None:
        self._holders.discard(session)
        self.recheck()

    def recheck(self) -> None:
        """A session has changed, so there may be a slot now, or an agent to evict."""
        for woken in self._waiting.values():
            woken.set()

    def pause(self) -> None:
        """Start no agent until `resume`. Messages wait."""
        self._open.clear()

    def resume(self) -> None:
        self._open.set()

    async def end_all(self, reason: Literal["host", "shutdown"]) -> None:
        """Whatever goes wrong here, the host's own shutdown still ends the process."""
        endings = (session.process.end(reason, _EXIT_TIMEOUT) for session in self._holders)
        await asyncio.gather(*endings, return_exceptions=True)

    async def close(self) -> None:
        """Stop following the processes, which work on."""
        await self._tasks.close()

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
        self._waiting[session] = woken = asyncio.Event()
        told = False
        try:
            while session.has_messages:
                limit = self._config.current.sessions.max_live
                lacking = len(self._holders) + list(self._waiting).index(session) + 1 - limit
                if lacking <= 0:
                    self._holders.add(session)
                    return True
                if lacking > sum(holder.process.stopping for holder in self._holders):
                    if idlest := self._idlest():
                        await idlest.process.evict()
                        continue
                    if not told and not any(map(_is_about_to_idle, self._holders)):
                        told = True
                        notice = f"All {limit} places for agents are busy. Your message is waiting."
                        await session.post(notice)
                await wait_for(woken, _RECHECK_EVERY)
            return False
        finally:
            del self._waiting[session]
            self.recheck()

    def _idlest(self) -> Session | None:
        idle = [s for s in self._holders if s.process.evictable and not s.process.stopping]
        return min(idle, key=lambda session: session.summary.used_at, default=None)


def _is_about_to_idle(session: Session) -> bool:
    return session.view.state == "working" and not session.is_busy
