"""Beginning runs, and taking each from whatever state is stored to its end."""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace
from datetime import datetime
from typing import Any

from gateway.api import (
    ChannelError,
    ChildReport,
    Gateway,
    NotFound,
    SessionOrigin,
    UserError,
    format_duration,
    shorten,
)
from gateway_memory.consolidation import material, night, runs, wording
from gateway_memory.consolidation.applying import Applier
from gateway_memory.consolidation.privacy import Privacy
from gateway_memory.consolidation.proposals import reason_to_ask
from gateway_memory.consolidation.runs import Run
from gateway_memory.settings import ConsolidationSettings
from gateway_memory.store import Store

log = logging.getLogger(__name__)

_TOOLS = ("memory_search", "memory_get", "memory_write", "memory_delete")
_CHECK_INTERVAL = 300.0
_PRUNE_INTERVAL = 86400.0
_CATCH_UP_TIME = 30.0  # To read what a session has finished while the gateway was away.
_MAX_ANSWER_LENGTH = 1000


class Runner:
    def __init__(
        self,
        gateway: Gateway,
        store: Store,
        privacy: Privacy,
        applier: Applier,
        settings: ConsolidationSettings,
    ) -> None:
        self._gateway, self._store, self._settings = gateway, store, settings
        self._privacy, self._applier = privacy, applier
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def begin(self, run: Run) -> None:
        await self._gateway.transaction(lambda db: runs.add(db, run))
        self.wake()

    async def run(self) -> None:
        nightly = self._settings.nightly
        pause = min(max(self._settings.quiet_for, 1), _CHECK_INTERVAL)
        while True:
            self._woken.clear()
            await self._gateway.transaction(runs.prune)
            unfinished = await self._gateway.transaction(runs.unfinished)
            for run in unfinished:
                await self._finish(run)
            try:
                async with asyncio.timeout(pause if nightly or unfinished else _PRUNE_INTERVAL):
                    await self._woken.wait()
            except TimeoutError:
                if nightly:
                    await self._begin_if_due()

    async def _begin_if_due(self) -> None:
        tonight, chosen = night.night_of(datetime.now()), self._settings.agents
        begun = await self._gateway.transaction(lambda db: runs.agents_of(db, tonight))
        due = [a for a in (self._gateway.agents if chosen is None else chosen) if a not in begun]
        if due and await night.is_quiet(self._gateway, self._settings.quiet_for):
            with contextlib.suppress(UserError):  # The operator has just begun one.
                await self.begin(Run(agent=due[0], night=tonight))

    async def _finish(self, run: Run) -> None:
        if run.state == "running":
            run = await self._update(run, **await self._outcome(run))
        if run.state == "applying":
            with contextlib.suppress(UserError):  # An admin has undone it meanwhile.
                run = await self._applier.apply(run.id)
        elif run.state == "undoing":
            run = await self._applier.undo(run.id)
        try:
            if run.session:
                await self._delete_session(run, run.session)
        except UserError as error:  # Its machine is out of reach.
            log.warning("cannot delete the session of consolidation %s yet: %s", run.id, error)
        try:
            if not run.told:
                await self._tell(run)
        except ChannelError as error:
            log.warning("cannot tell every admin of consolidation %s yet: %s", run.id, error)

    async def _outcome(self, run: Run) -> dict[str, Any]:
        """The run's new fields, once its session has ended. One that fails changes nothing."""
        timeout = self._settings.timeout
        left = max(run.started_at + timeout - time.time(), min(timeout, _CATCH_UP_TIME))
        try:
            async with asyncio.timeout(left):
                report = await self._report(run)
            if not report:
                return {"state": "done", "answer": "Nothing is new, so the agent was not asked."}
            answer = shorten(report.text, _MAX_ANSWER_LENGTH)
            if report.outcome == "interrupted":
                raise UserError("Its session was stopped.")
            if report.outcome == "failed":
                reason = "Its session ended with this error:"
                return {"state": "failed", "reason": reason, "answer": answer, "changes": ()}
            run = await self._gateway.transaction(lambda db: runs.get(db, run.id))
            run = replace(run, refused=run.refused or await self._a_write_failed(report.child))
            await self._applier.require_unedited(run)
        except TimeoutError:
            reason = f"It was not done after {format_duration(timeout)}."
            return {"state": "failed", "reason": reason, "changes": ()}
        except UserError as error:
            return {"state": "failed", "reason": str(error), "changes": ()}
        reason = reason_to_ask(run)
        waits = run.changes and (reason or run.dry_run)
        return {"state": "proposed" if waits else "applying", "reason": reason, "answer": answer}

    async def _report(self, run: Run) -> ChildReport | None:
        """Prompt the run's session, once, and wait for it. None if a night has nothing new."""
        children, key = self._gateway.children, f"{runs.ORIGIN}{run.id}"
        given = await material.gather(self._gateway, self._store, self._privacy, run.agent)
        if run.night and not (run.session or given.has_news):
            return None
        origin = SessionOrigin(key=key, cause="memory consolidation")
        session = await children.start_alone(run.agent, "Memory consolidation", _TOOLS, origin)
        await self._update(run, session=session.id, chats_left_out=given.chats_left_out)
        await children.send(session.id, given.prompt(self._settings.max_changes), None, key=key)
        while not (found := [r for r in children.reports() if r.child == session.id]):
            await self._woken.wait()
            self._woken.clear()
        return found[0]

    async def _a_write_failed(self, session_id: str) -> bool:
        """A call with bad arguments, or while memory was switched off, never reached the tool."""
        session = await self._gateway.session_manager.get(session_id)
        steps = [step for turn in await session.turns(10) for step in await session.steps(turn.id)]
        return any("memory_write" in (step.tool or "") and step.outcome != "ok" for step in steps)

    async def _delete_session(self, run: Run, session: str) -> None:
        children = self._gateway.children
        with contextlib.suppress(NotFound):
            await children.stop(session, "The consolidation has ended.")
            for report in children.reports():
                if report.child == session:
                    await children.acknowledge(report)
            await self._gateway.session_manager.delete(session, "memory consolidation")
        await self._update(run, session=None)

    async def _tell(self, run: Run) -> None:
        if run.changes or run.state == "failed":
            message = await asyncio.to_thread(wording.message, run)
            await self._gateway.tell_admins(message, key=f"consolidation:{run.id}")
        await self._update(run, told=True)

    async def _update(self, run: Run, **fields: Any) -> Run:
        return await self._gateway.transaction(lambda db: runs.update(db, run.id, **fields))
