"""The diffs of /diff as JSON."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gateway.api import Extension, Gateway, Operation, Params, Session, UserError
from gateway.builtin.commands.diff import versions
from gateway.builtin.commands.diff.files import FileDiff, readable
from gateway.builtin.commands.diff.lines import Hunk, Line, coloured_hunks
from gateway.builtin.commands.diff.request import Arguments, Request, quoted, within_workspace
from gateway.builtin.commands.diff.subject import latest_turn, subject_of

_MAX_FILES = 1000


class Wanted(Params):
    session: str
    turn: Annotated[int, Field(ge=1, le=2**53)] | Literal["last"] | None = Field(
        None, description="That turn's changes alone, committed or not."
    )
    revision: str | None = Field(
        None, max_length=1000, description="The changes since this commit, or in A..B or A...B."
    )
    path: str = Field("", max_length=4096, description="Only this file or folder.")
    highlight: bool = Field(False, description="Give each file's `hunks` in place of its `patch`.")


class DiffOperation(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        description, route = "Its uncommitted changes, or others", "/sessions/{session}/diff"
        self.operations = [
            Operation("sessions.diff", description, Wanted, self.diff, ("GET", route))
        ]

    async def diff(self, params: Wanted) -> object:
        session = await self._gateway.session_manager.get(params.session)
        try:
            request = await self._request(session, params)
            if (path := within_workspace(params.path)) is None:
                raise UserError("A path starts at the workspace, and stays within it.")
            async with subject_of(self._gateway, session, request) as subject:
                every = await subject.comparison.files(path)
                files = await subject.comparison.with_hunks(every[:_MAX_FILES])
        except OSError as error:
            raise UserError(f"The diff cannot be read: {error}") from None
        notes = [*subject.notes, *subject.comparison.notes]
        if len(files) < len(every):
            notes.append(f"Only the first {len(files):,} of {len(every):,} files are listed.")
        if params.highlight and files:
            hunks = await coloured_hunks(files, self._gateway.workspace(None))
            listed = await asyncio.to_thread(lambda: list(map(_highlighted, files, hunks)))
        else:
            listed = [_about(file) | {"patch": file.hunks} for file in files]
        return {"title": subject.title, "turn": request.turn, "notes": notes, "files": listed}

    async def _request(self, session: Session, params: Wanted) -> Request:
        if params.turn and params.revision:
            raise UserError("Give a turn or a revision, not both.")
        if params.turn:
            turn = (await latest_turn(session)).id if params.turn == "last" else params.turn
            return Request(session.id, turn)
        git = await versions.open_repository(session.workspace)
        if not params.revision:
            return Request(session.id, old=await versions.find_commit(git, "HEAD"))
        if request := await Arguments(session.id, session.workspace, git).commits(params.revision):
            return request
        raise UserError(f"{quoted(params.revision)} is no revision of this repository.")


def _about(file: FileDiff) -> dict[str, object]:
    return {
        "path": readable(file.path),
        "old_path": file.old_path and readable(file.old_path),
        "kind": file.kind,
        "added": file.added,
        "removed": file.removed,
        "omitted": file.omitted,
        "remarks": file.remarks,
    }


def _highlighted(file: FileDiff, hunks: Sequence[Hunk]) -> dict[str, object]:
    listed = [{"context": hunk.context, "lines": list(map(_line, hunk.lines))} for hunk in hunks]
    return _about(file) | {"hunks": listed}


def _line(line: Line) -> object:
    start, end = line.changed
    stretches = (0, start, False), (start, end, True), (end, len(line.text), False)
    return {
        "sign": line.sign,
        "old": line.old if line.sign in "- " else None,
        "new": line.new if line.sign in "+ " else None,
        "spans": [(*span, changed) for a, b, changed in stretches for span in line.spans(a, b)],
    }
