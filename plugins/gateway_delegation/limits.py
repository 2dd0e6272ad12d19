"""The bounds on a tree of sessions: its depth, its children at work, and what they have used."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from gateway.api import Gateway, NotFound, SessionView, UserError, format_count
from gateway_delegation.settings import DelegationSettings

_DAY = 86400


class Limits:
    def __init__(self, gateway: Gateway, settings: DelegationSettings) -> None:
        self._sessions, self._children = gateway.session_manager, gateway.children
        self._settings = settings
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def locked(self, parent: str) -> AsyncIterator[None]:
        """For `require_room` and what it permits, since an agent makes several calls at once."""
        root = (await self._lineage(parent))[-1]
        async with self._locks.setdefault(root, asyncio.Lock()):
            yield

    async def require_room(self, parent: str, child: str | None = None) -> None:
        """For a new child, or for more work for this one."""
        most, lineage = self._settings, await self._lineage(parent)
        if len(lineage) > most.max_depth:
            raise _refusal(f"Children may be {most.max_depth} deep at most", "max_depth")
        if len(await self._children_at_work(lineage[-1]) - {child}) >= most.max_children:
            why = f"As many children are at work as may be at once: {most.max_children}"
            raise _refusal(why, "max_children")
        tree = await self._descendants(lineage[-1])
        spent = [s for s in await self._sessions.spending(time.time() - _DAY) if s.session in tree]
        used = "In the last 24 hours, this session's children have used"
        if (turns := sum(each.turns for each in spent)) >= most.max_turns:
            raise _refusal(f"{used} {turns:,} of {most.max_turns:,} turns", "max_turns")
        if (tokens := sum(each.tokens for each in spent)) >= most.max_tokens:
            raise _refusal(f"{used} {tokens:,} of {most.max_tokens:,} tokens", "max_tokens")
        if (cost := sum(each.cost_usd for each in spent)) >= most.max_cost_usd:
            raise _refusal(f"{used} ${cost:.2f} of ${most.max_cost_usd:.2f}", "max_cost_usd")

    async def stop_runaways(self, parent: SessionView) -> None:
        """A turn's cost is known only at its end, so one that goes on is bounded by its steps."""
        most = self._settings.max_steps
        for task in parent.background:
            with suppress(NotFound):
                if task.child and (await self._sessions.get(task.id)).details.steps > most:
                    why = f"It was stopped after {format_count(most, 'step')} in one turn"
                    await self._children.stop(task.id, str(_refusal(why, "max_steps")))

    async def _lineage(self, session: str) -> list[str]:
        """The session, its parent, and so on."""
        parent = (await self._sessions.get(session)).view.child_of
        return [session, *await self._lineage(parent)] if parent else [session]

    async def _children_at_work(self, parent: str) -> set[str]:
        found = set[str]()
        for task in (await self._sessions.get(parent)).view.background:
            if task.child:
                found |= {task.id, *await self._children_at_work(task.id)}
        return found

    async def _descendants(self, parent: str) -> set[str]:
        found = set[str]()
        for child in await self._children.of(parent):
            found |= {child.id, *await self._descendants(child.id)}
        return found


def _refusal(why: str, key: str) -> UserError:
    return UserError(f"{why} ({key} in [plugins.delegation]).")
