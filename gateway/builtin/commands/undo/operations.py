"""Listing a session's turns, and undoing one, with the operator's rights."""

import uuid
from typing import Annotated, Any

from pydantic import Field

from gateway.api import NotFound, Operation, Params, SessionManager, UserError
from gateway.builtin.commands.undo import text
from gateway.builtin.commands.undo.undoer import RESTORED_ALREADY, Undoer


class Listing(Params):
    session: str
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class Preview(Params):
    session: str
    turn: int
    redo: bool = Field(False, description="Take that turn's undo back.")


class Restore(Params):
    session: str
    token: str = Field(description="What the preview gave.")


class UndoOperations:
    def __init__(self, undoer: Undoer, sessions: SessionManager) -> None:
        self._undoer, self._sessions = undoer, sessions
        one = "/sessions/{session}"
        self.operations: list[Operation[Any]] = [
            Operation(
                "turns.list",
                "Its turns that used tools, newest first",
                Listing,
                self.turns,
                ("GET", f"{one}/turns"),
            ),
            Operation(
                "undo.preview",
                "What undoing a turn would do",
                Preview,
                self.preview,
                ("POST", f"{one}/undo"),
            ),
            Operation(
                "undo.restore",
                "Carry a previewed undo out",
                Restore,
                self.restore,
                ("POST", f"{one}/undo/{{token}}"),
            ),
        ]

    async def turns(self, params: Listing) -> object:
        session = await self._sessions.get(params.session)
        undone = await self._undoer.records.undone_turns(session.id)
        return [
            {
                "id": turn.id,
                "started_at": turn.started_at,
                "ended_at": turn.ended_at,
                "files": turn.files,
                "problem": turn.problem or None,
                "undone": turn.id in undone,
            }
            for turn in await session.turns(params.limit)
        ]

    async def preview(self, params: Preview) -> object:
        session, only = await self._sessions.get(params.session), None
        turn = await session.turn(params.turn)
        if params.redo:
            only = (await self._undoer.records.undone_turns(session.id)).get(turn.id)
            if only is None:
                raise UserError("That turn is not undone.")
        target = await self._undoer.target(session, turn, redo=params.redo)
        token, files = await self._undoer.preview(target, uuid.uuid4().hex, only)
        notes = text.preview_notes(turn, redo=params.redo)
        return {"token": token, "notes": notes, **text.as_json(files)}

    async def restore(self, params: Restore) -> object:
        session = await self._sessions.get(params.session)
        async with self._undoer.opened(params.token) as undo:
            if not undo or undo.session != session.id:
                raise NotFound("That session has no preview with this token.")
            if undo.stage == "done":
                raise UserError(RESTORED_ALREADY)
            turn = await session.turn(undo.turn)
            target = await self._undoer.target(session, turn, redo=undo.redo)
            return text.as_json(await self._undoer.restore(target, undo))
