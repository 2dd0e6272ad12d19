"""Working out what undoing a turn would do, and doing it. Who may ask is for the caller to say."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.api import (
    Button,
    Checkpoints,
    FileRestore,
    Gateway,
    Session,
    TurnRecord,
    UserError,
)
from gateway.builtin.commands.undo import text
from gateway.builtin.commands.undo.records import Undo, UndoRecords
from gateway.builtin.commands.undo.text import Files

RESTORED_ALREADY = "That has been restored already."


@dataclass(frozen=True)
class Target:
    """A turn to undo or to redo."""

    session: Session
    turn: TurnRecord
    checkpoints: Checkpoints
    redo: bool

    async def restore(
        self, only: Collection[str] | None, *, dry_run: bool = False
    ) -> list[FileRestore]:
        before, after = self.turn.before, self.turn.after
        if not (before and after):
            raise UserError(f"Nothing was undone. {self.turn.problem}")
        if self.redo:
            before, after = after, before
        return await self.checkpoints.restore(before, after, only=only, dry_run=dry_run)


class Undoer:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.records = UndoRecords(gateway)

    @asynccontextmanager
    async def opened(self, token: str) -> AsyncIterator[Undo | None]:
        """A preview's record, for one caller at a time."""
        async with self._locks.setdefault(token, asyncio.Lock()):
            yield await self.records.get(token)

    async def target(self, session: Session, turn: TurnRecord, *, redo: bool) -> Target:
        await self.refuse_if_busy(session, turn.workspace)
        return Target(session, turn, self._checkpoints(session, turn), redo)

    def _checkpoints(self, session: Session, turn: TurnRecord) -> Checkpoints:
        return Checkpoints(self._gateway.workspace(session.view, turn.workspace))

    async def refuse_if_busy(self, session: Session, folder: Path) -> None:
        if session.details.busy_since:
            raise UserError("A turn is running. Wait for its end, or /stop it, and then try again.")
        # A session shows as typing while its background agents are at work, too.
        busy = [view for view in self._gateway.sessions() if view.typing or view.state == "asking"]
        if any(view.id == session.id for view in busy):
            raise UserError("Background tasks are at work. Wait for them, or stop them in /tasks.")
        folders = [view.workspace for view in busy if view.machine == session.view.machine]
        here, *theirs = await session.workspace.resolve(folder, *folders)
        if any(here.is_relative_to(there) or there.is_relative_to(here) for there in theirs):
            raise UserError(
                "Another session is at work in this folder. Try again when it has finished."
            )

    async def preview(
        self, target: Target, key: str, only: Collection[str] | None
    ) -> tuple[str | None, Files]:
        """What `restore` would do, with a token for it unless that is nothing."""
        files = await self._plan(target, only)
        if not files.restored:
            return None, files
        token, turn = hashlib.sha256(key.encode()).hexdigest()[:16], target.turn
        await self.records.save(
            Undo(token, turn.session, turn.id, target.redo, "previewed", files.paths)
        )
        return token, files

    async def restore(self, target: Target, undo: Undo) -> Files:
        """Restore the previewed files, and tell the agent and the chat.

        Every step may be repeated, so after a crash the same request, or another, carries on.
        """
        plan = await self._plan(target, undo.paths if undo.redo else None)
        if undo.stage == "previewed":
            # From here on, one of these files that needs no restoring was restored by this undo.
            undo = replace(undo, stage="begun", paths=sorted({*plan.paths} & {*undo.paths}))
            if not undo.paths:
                return Files(left_alone=plan.left_alone)
            await self.records.save(undo)
        try:
            outcomes = await target.restore(undo.paths)
        except UserError as error:
            await self._tell_agent(target, plan, f"{undo.token}:cut", finished=False)
            raise UserError(f"The undo was cut short. Press Restore again. ({error})") from error

        files = Files(left_alone=plan.left_alone)
        for file in outcomes:
            if file.status in ("restored", "same"):
                files.restored.append(file)
            else:
                files.left_alone[file.path] = file.status
        if not files.restored:
            return files
        await self._tell_agent(target, files, undo.token, finished=True)
        back = Button("Undo" if undo.redo else "Redo", f"/undo back {undo.token}")
        reply = replace(text.result(files, back, redo=undo.redo), session=undo.session)
        await self._gateway.post(target.session.view.address, reply, key=f"undo:{undo.token}")
        await self.records.save(replace(undo, stage="done", paths=files.paths))
        return files

    async def _tell_agent(self, target: Target, files: Files, key: str, *, finished: bool) -> None:
        words = text.for_agent(target.turn, files, redo=target.redo, finished=finished)
        await target.session.add_context(words, key=f"undo:{key}")
        # The chat may have moved on to another session, which has read the same files.
        view = target.session.view
        for other in await self._sessions.listing(view.address):
            same_files = (other.machine, other.workspace) == (view.machine, target.turn.workspace)
            if other.current and other.id != view.id and same_files:
                await (await self._sessions.get(other.id)).add_context(words, key=f"undo:{key}")

    async def _plan(self, target: Target, only: Collection[str] | None) -> Files:
        """What restoring would do now."""
        found = [f for f in await target.restore(only, dry_run=True) if f.status != "same"]
        spared = await self._not_the_turns(target, [file.path for file in found])
        if spared:  # A file that stays may be in the way of another.
            rest = [file.path for file in found if file.path not in spared]
            found = await target.restore(rest, dry_run=True)
        left_alone = {f.path: f.status for f in found if f.status not in ("ready", "same")}
        return Files([file for file in found if file.status == "ready"], {**left_alone, **spared})

    async def _not_the_turns(self, target: Target, paths: list[str]) -> dict[str, str]:
        """The files whose change may be somebody else's, though it fell within the checkpoints."""
        turn = target.turn
        others = await self._sessions.turns_during(turn)
        root, *roots = await target.session.workspace.resolve(
            turn.workspace, *(other.workspace for other in others)
        )
        contested: set[Path] = set()
        for other, other_root in zip(others, roots, strict=True):
            contested.update(other_root / path for path in await self._changed_by(other))
        own, edited = set(target.session.workspace.own_files), set(turn.edited_since)
        spared = {}
        for path in paths:
            places = {root / path, *(root / path).parents}
            if places & own:
                spared[path] = "own"
            elif path in edited:
                spared[path] = "edited"
            elif places & contested:
                spared[path] = "contested"
        return spared

    async def _changed_by(self, turn: TurnRecord) -> list[str]:
        """Where it is unknown what a turn changed, that is its whole folder."""
        if turn.before and turn.after:
            with suppress(UserError):
                checkpoints = self._checkpoints(await self._sessions.get(turn.session), turn)
                return [file.path for file in await checkpoints.changes(turn.before, turn.after)]
        return ["."]
