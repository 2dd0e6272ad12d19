"""/undo: preview what a turn changed, restore it at the press of a button, and take that back."""

import asyncio
import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.api import (
    Button,
    Checkpoints,
    Command,
    CommandCall,
    Extension,
    FileRestore,
    Gateway,
    Reply,
    Session,
    TurnRecord,
    UserError,
)
from gateway.builtin.commands import undo_text
from gateway.builtin.commands.buttons import EXPIRED, session_of
from gateway.builtin.commands.undo_records import Undo, UndoRecords
from gateway.builtin.commands.undo_text import Files

_TURNS_SEARCHED = 200


@dataclass(frozen=True)
class _Target:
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


class UndoCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self._records = UndoRecords(gateway)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.commands = [Command("undo", "Take back what the last turn did to files", self.undo)]

    async def undo(self, call: CommandCall) -> Reply | str | None:
        match call.text.split():
            case []:
                return await self._undo_latest(call)
            case ["restore" | "back" as action, token]:
                async with self._locks.setdefault(token, asyncio.Lock()):
                    if not (undo := await self._records.get(token)):
                        raise UserError(EXPIRED)
                    return await (self._restore if action == "restore" else self._back)(call, undo)
            case [session_id, turn] if turn.isdecimal() and len(turn) < 10:
                return await self._preview(call, await self._target(call, session_id, int(turn)))
        raise UserError(
            "/undo takes no arguments. For an earlier turn, press Undo on that turn's receipt."
        )

    async def _undo_latest(self, call: CommandCall) -> Reply | str:
        """The latest turn that changed files, or may have, and is not undone already."""
        session = await session_of(self._sessions, call)
        await self._refuse_if_busy(session, session.view.workspace)
        undone = await self._records.undone_turns(session.id)
        turns = [turn for turn in await session.turns(_TURNS_SEARCHED) if turn.id not in undone]
        latest = next((turn for turn in turns if turn.files or not _has_checkpoints(turn)), None)
        if not latest:
            other = "other " if undone else ""
            raise UserError(f"Nothing to undo: no {other}turn of this session has changed files.")
        undoable = next((turn for turn in turns if turn.files and _has_checkpoints(turn)), None)
        if undoable and undoable is not latest:
            button = Button("Undo that one", f"/undo {session.id} {undoable.id}")
            return replace(undo_text.earlier(latest, undoable, button), session=session.id)
        return await self._preview(call, await self._target(call, session.id, latest.id))

    async def _target(
        self, call: CommandCall, session_id: str, turn_id: int, *, redo: bool = False
    ) -> _Target:
        """The turn, if the caller may restore its files now."""
        session = await session_of(self._sessions, call, session_id)
        turn = await session.turn(turn_id)
        owner = turn.requester or session.summary.owner
        if not (call.admin or call.private or call.sender.id == owner):
            raise UserError("Only the person who asked for that turn, or an admin, may undo it.")
        await self._refuse_if_busy(session, turn.workspace)
        return _Target(session, turn, self._checkpoints(session, turn), redo)

    def _checkpoints(self, session: Session, turn: TurnRecord) -> Checkpoints:
        return Checkpoints(self._gateway.workspace(session.view, turn.workspace))

    async def _refuse_if_busy(self, session: Session, folder: Path) -> None:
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

    async def _preview(
        self, call: CommandCall, target: _Target, only: Collection[str] | None = None
    ) -> Reply | str:
        files = await self._plan(target, only)
        if not files.restored:
            return undo_text.nothing(files)
        token, turn = hashlib.sha256(call.id.encode()).hexdigest()[:16], target.turn
        await self._records.save(
            Undo(token, turn.session, turn.id, target.redo, "previewed", files.paths)
        )
        button = Button("Restore", f"/undo restore {token}")
        preview = undo_text.preview(turn, files, button, redo=target.redo)
        return replace(preview, session=turn.session)

    async def _back(self, call: CommandCall, undo: Undo) -> Reply | str:
        """Preview the opposite of an undo or a redo, for the files that it restored."""
        target = await self._target(call, undo.session, undo.turn, redo=not undo.redo)
        return await self._preview(call, target, undo.paths)

    async def _restore(self, call: CommandCall, undo: Undo) -> Reply | str | None:
        """Every step may be repeated, so after a crash the same press, or another, carries on."""
        if undo.stage == "done":
            return "That has been restored already."
        target = await self._target(call, undo.session, undo.turn, redo=undo.redo)
        plan = await self._plan(target, undo.paths if undo.redo else None)
        if undo.stage == "previewed":
            # From here on, one of these files that needs no restoring was restored by this undo.
            undo = replace(undo, stage="begun", paths=sorted({*plan.paths} & {*undo.paths}))
            if not undo.paths:
                return undo_text.nothing(plan)
            await self._records.save(undo)
        try:
            outcomes = await target.restore(undo.paths)
        except UserError as error:
            await self._tell_agent(call, target, plan, f"{undo.token}:cut", finished=False)
            raise UserError(f"The undo was cut short. Press Restore again. ({error})") from error

        files = Files(left_alone=plan.left_alone)
        for file in outcomes:
            if file.status in ("restored", "same"):
                files.restored.append(file)
            else:
                files.left_alone[file.path] = file.status
        if not files.restored:
            return undo_text.nothing(files)
        await self._tell_agent(call, target, files, undo.token, finished=True)
        back = Button("Undo" if undo.redo else "Redo", f"/undo back {undo.token}")
        reply = replace(undo_text.result(files, back, redo=undo.redo), session=undo.session)
        await self._gateway.post(call.session.address, reply, key=f"undo:{undo.token}")
        await self._records.save(replace(undo, stage="done", paths=files.paths))
        return None

    async def _tell_agent(
        self, call: CommandCall, target: _Target, files: Files, key: str, *, finished: bool
    ) -> None:
        text = undo_text.for_agent(target.turn, files, redo=target.redo, finished=finished)
        await target.session.add_context(text, key=f"undo:{key}")
        # The chat may have moved on to another session, which has read the same files.
        chats, undone = call.session, (target.session.view.machine, target.turn.workspace)
        if chats.id != target.session.id and (chats.machine, chats.workspace) == undone:
            await (await self._sessions.get(call.session.id)).add_context(text, key=f"undo:{key}")

    async def _plan(self, target: _Target, only: Collection[str] | None) -> Files:
        """What restoring would do now."""
        found = [f for f in await target.restore(only, dry_run=True) if f.status != "same"]
        spared = await self._not_the_turns(target, [file.path for file in found])
        if spared:  # A file that stays may be in the way of another.
            rest = [file.path for file in found if file.path not in spared]
            found = await target.restore(rest, dry_run=True)
        left_alone = {f.path: f.status for f in found if f.status not in ("ready", "same")}
        return Files([file for file in found if file.status == "ready"], {**left_alone, **spared})

    async def _not_the_turns(self, target: _Target, paths: list[str]) -> dict[str, str]:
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


def _has_checkpoints(turn: TurnRecord) -> bool:
    return bool(turn.before and turn.after)
