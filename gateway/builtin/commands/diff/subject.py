"""The comparison that a request asks for, and the plain words for it."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gateway.api import Gateway, Session, TurnRecord, UserError, format_duration
from gateway.builtin.commands.buttons import EXPIRED
from gateway.builtin.commands.diff import versions
from gateway.builtin.commands.diff.comparison import Comparison
from gateway.builtin.commands.diff.request import Request


@dataclass(frozen=True, slots=True)
class Subject:
    comparison: Comparison
    title: str
    if_empty: str
    notes: Sequence[str] = ()


@asynccontextmanager
async def subject_of(
    gateway: Gateway, session: Session, request: Request
) -> AsyncIterator[Subject]:
    if request.turn is not None:
        yield await _of_turn(gateway, session, request.turn)
        return
    workspace = gateway.workspace(session.view)
    git = await versions.open_repository(workspace)
    # A button has only the start of each id, and its commits may be gone.
    old, new = [id and await versions.find_commit(git, id) for id in (request.old, request.new)]
    if (request.old and not old) or (request.new and not new):
        raise UserError(EXPIRED)
    if old and new:
        name = request.revision or f"{old[:7]}..{new[:7]}"
        comparison = Comparison(gateway, workspace, git, old, new)
        yield Subject(comparison, f"Changes in {name}", f"There are no changes in {name}")
        return
    if old == await versions.find_commit(git, "HEAD") and not request.revision:
        words = "uncommitted changes"
    else:
        words = f"changes since {request.revision or (old[:7] if old else 'the beginning')}"
    async with versions.since(gateway, workspace, git, old) as comparison:
        yield Subject(comparison, words[0].upper() + words[1:], f"There are no {words}")


async def _of_turn(gateway: Gateway, session: Session, turn_id: int) -> Subject:
    turn = await session.turn(turn_id)
    workspace = gateway.workspace(session.view, turn.workspace)
    comparison = await versions.of_turn(gateway, workspace, turn)
    notes = list(turn.caveats)
    if await gateway.session_manager.turns_during(turn):
        notes.append("Another session worked in this folder meanwhile. Its changes show too.")
    if turn.edited_since:
        names = ", ".join(turn.edited_since[:5])
        notes.append(f"This includes what was written just after the turn, in {names}.")
    if not turn.ended_at:
        return Subject(comparison, "This turn so far", "This turn has changed nothing", notes)
    age = time.time() - turn.ended_at
    name = f"The turn of {format_duration(age)} ago"
    return Subject(comparison, name, f"{name} changed no files", notes)


async def latest_turn(session: Session) -> TurnRecord:
    if not (turns := await session.turns(1)):
        raise UserError("No turn of this session has used a tool yet, so none has a diff.")
    return turns[0]
