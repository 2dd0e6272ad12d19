"""/undo: preview what a turn changed, restore it at the press of a button, and take that back."""

from collections.abc import Collection
from dataclasses import replace

from gateway.api import (
    Button,
    Command,
    CommandCall,
    Reply,
    SessionManager,
    TurnRecord,
    UserError,
)
from gateway.builtin.commands.buttons import EXPIRED, session_of
from gateway.builtin.commands.undo import text
from gateway.builtin.commands.undo.records import Undo
from gateway.builtin.commands.undo.undoer import RESTORED_ALREADY, Target, Undoer

_TURNS_SEARCHED = 200


class UndoCommand:
    def __init__(self, undoer: Undoer, sessions: SessionManager) -> None:
        self._undoer, self._sessions = undoer, sessions
        self.command = Command("undo", "Take back what the last turn did to files", self.undo)

    async def undo(self, call: CommandCall) -> Reply | str | None:
        match call.text.split():
            case []:
                return await self._undo_latest(call)
            case ["restore" | "back" as action, token]:
                async with self._undoer.opened(token) as undo:
                    if not undo:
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
        await self._undoer.refuse_if_busy(session, session.view.workspace)
        undone = await self._undoer.records.undone_turns(session.id)
        turns = [turn for turn in await session.turns(_TURNS_SEARCHED) if turn.id not in undone]
        latest = next((turn for turn in turns if turn.files or not _has_checkpoints(turn)), None)
        if not latest:
            other = "other " if undone else ""
            raise UserError(f"Nothing to undo: no {other}turn of this session has changed files.")
        undoable = next((turn for turn in turns if turn.files and _has_checkpoints(turn)), None)
        if undoable and undoable is not latest:
            button = Button("Undo that one", f"/undo {session.id} {undoable.id}")
            return replace(text.earlier(latest, undoable, button), session=session.id)
        return await self._preview(call, await self._target(call, session.id, latest.id))

    async def _target(
        self, call: CommandCall, session_id: str, turn_id: int, *, redo: bool = False
    ) -> Target:
        """The turn, if the caller may restore its files now."""
        session = await session_of(self._sessions, call, session_id)
        turn = await session.turn(turn_id)
        owner = turn.requester or session.summary.owner
        if not (call.admin or call.private or call.sender.id == owner):
            raise UserError("Only the person who asked for that turn, or an admin, may undo it.")
        return await self._undoer.target(session, turn, redo=redo)

    async def _preview(
        self, call: CommandCall, target: Target, only: Collection[str] | None = None
    ) -> Reply | str:
        token, files = await self._undoer.preview(target, call.id, only)
        if not token:
            return text.nothing(files)
        button = Button("Restore", f"/undo restore {token}")
        preview = text.preview(target.turn, files, button, redo=target.redo)
        return replace(preview, session=target.session.id)

    async def _back(self, call: CommandCall, undo: Undo) -> Reply | str:
        """Preview the opposite of an undo or a redo, for the files that it restored."""
        target = await self._target(call, undo.session, undo.turn, redo=not undo.redo)
        return await self._preview(call, target, undo.paths)

    async def _restore(self, call: CommandCall, undo: Undo) -> Reply | str | None:
        if undo.stage == "done":
            return RESTORED_ALREADY
        target = await self._target(call, undo.session, undo.turn, redo=undo.redo)
        files = await self._undoer.restore(target, undo)
        return None if files.restored else text.nothing(files)


def _has_checkpoints(turn: TurnRecord) -> bool:
    return bool(turn.before and turn.after)
