"""What /undo keeps between a preview and the press of its button, and after it."""

import json
import time
from dataclasses import dataclass
from typing import Literal

from gateway.api import Gateway


@dataclass(frozen=True)
class Undo:
    token: str
    session: str
    turn: int
    redo: bool  #: It takes an undo of that turn back.
    stage: Literal["previewed", "begun", "done"]
    paths: list[str]  #: The files that reached this stage.


class UndoRecords:
    def __init__(self, gateway: Gateway) -> None:
        self._transaction = gateway.transaction

    async def save(self, undo: Undo) -> None:
        now, paths = time.time(), json.dumps(undo.paths)
        row = (undo.token, undo.session, undo.turn, undo.redo, undo.stage, paths, now)
        query = "INSERT OR REPLACE INTO undos VALUES (?, ?, ?, ?, ?, ?, ?)"
        await self._transaction(lambda db: db.execute(query, row).rowcount)

    async def get(self, token: str) -> Undo | None:
        query = "SELECT session, turn, redo, stage, paths FROM undos WHERE token = ?"
        if not (row := await self._transaction(lambda db: db.execute(query, (token,)).fetchone())):
            return None
        session, turn, redo, stage, paths = row
        return Undo(token, session, turn, bool(redo), stage, json.loads(paths))

    async def undone_turns(self, session: str) -> dict[int, list[str]]:
        """The turns that were undone, and not redone since, each with the files restored."""
        query = (
            "SELECT turn, redo, paths FROM undos"
            " WHERE session = ? AND stage = 'done' ORDER BY rowid"
        )
        rows = await self._transaction(lambda db: db.execute(query, (session,)).fetchall())
        latest = {turn: (redo, paths) for turn, redo, paths in rows}
        return {turn: json.loads(paths) for turn, (redo, paths) in latest.items() if not redo}
