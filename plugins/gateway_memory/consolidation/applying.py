"""Making a run's changes, and undoing them. After a crash, either is simply done again."""

import asyncio
from collections.abc import Iterable
from typing import Any

from gateway.api import Gateway, UserError
from gateway_memory.consolidation import runs
from gateway_memory.consolidation.runs import Change, Run
from gateway_memory.store import Store

_EDITED = "It has been edited since."
_MAY_HOLD_TEXT = "It may hold text that came from the edited note."
_STILL_NEEDED = "Its change may depend on one that could not be made."


class Applier:
    def __init__(self, gateway: Gateway, store: Store) -> None:
        self._gateway, self._store = gateway, store
        self._lock = asyncio.Lock()

    async def apply(self, run_id: str) -> Run:
        """Make all of the changes, or none if one of their notes has been edited."""
        async with self._lock:
            run = await self._gateway.transaction(lambda db: runs.get(db, run_id))
            if run.state == "proposed":
                await self.require_unedited(run)
                told = run.told and not run.dry_run
                run = await self._update(run, state="applying", dry_run=False, told=told, reason="")
            if run.state == "applying":
                left_alone = await self._make(run.changes, careful=True)
                run = await self._update(run, state="done", left_alone=left_alone)
            if run.state != "done":
                raise UserError(f"That consolidation cannot be applied: its state is {run.state}.")
            return run

    async def undo(self, run_id: str) -> Run:
        async with self._lock:
            run = await self._gateway.transaction(lambda db: runs.get(db, run_id))
            if run.state == "undone" and not run.left_alone:
                return run
            if run.state in ("running", "proposed", "failed") or not run.changes:
                raise UserError("That consolidation has changed no note.")
            await self._update(run, state="undoing")
            back = [Change(change.note, change.after, change.before) for change in run.changes]
            left_alone = await self._not_to_undo(back)
            back = [change for change in back if change.note.path not in left_alone]
            left_alone |= await self._make(back, careful=False)
            return await self._update(run, state="undone", left_alone=left_alone)

    async def require_unedited(self, run: Run) -> None:
        for change in run.changes:
            if await self._store.text(change.note) != change.before:
                raise UserError(
                    f"{change.note.path} has been edited since, so nothing was changed."
                )

    async def _not_to_undo(self, back: list[Change]) -> dict[str, str]:
        """If an edited note cannot have its old text back, that text may be in any other note."""
        present = {change: await self._store.text(change.note) for change in back}
        edited = [change for change in back if present[change] not in (change.before, change.after)]
        if all(change.after is None for change in edited):
            return {}
        others = (c for c in back if c.before is not None and present[c] == c.before)
        return {c.note.path: _EDITED for c in edited} | {
            c.note.path: _MAY_HOLD_TEXT for c in others
        }

    async def _make(self, changes: Iterable[Change], *, careful: bool) -> dict[str, str]:
        """Returns why each note was left alone. If `careful`, so are all after the first."""
        left_alone: dict[str, str] = {}
        # New notes come first and deletions last, so that text is never in no note at all.
        for change in sorted(changes, key=lambda c: (c.after is None, c.before is not None)):
            try:
                if careful and left_alone:
                    if await self._store.text(change.note) != change.after:
                        left_alone[change.note.path] = _STILL_NEEDED
                elif not await self._store.replace(change.note, change.before, change.after):
                    left_alone[change.note.path] = _EDITED
            except UserError as error:
                left_alone[change.note.path] = str(error)
        return left_alone

    async def _update(self, run: Run, **fields: Any) -> Run:
        return await self._gateway.transaction(lambda db: runs.update(db, run.id, **fields))
