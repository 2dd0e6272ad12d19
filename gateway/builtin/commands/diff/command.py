"""/diff, and its buttons."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from gateway.api import (
    Button,
    Checkpoints,
    Command,
    CommandCall,
    Extension,
    Gateway,
    MemoryFile,
    Reply,
    Session,
    UserError,
    code,
    format_duration,
)
from gateway.builtin.commands.buttons import EXPIRED, session_of
from gateway.builtin.commands.diff import message, page, versions
from gateway.builtin.commands.diff.comparison import Comparison
from gateway.builtin.commands.diff.files import readable
from gateway.builtin.commands.diff.request import (
    Arguments,
    Request,
    digest,
    first_word,
    from_button,
    path_with_digest,
)

_NAMED_TURN = re.compile(r"([0-9a-f]{10}) (\d{1,9})")


@dataclass(frozen=True, slots=True)
class _Subject:
    """A comparison, and the plain words for it."""

    comparison: Comparison
    title: str
    if_empty: str
    notes: Sequence[str] = ()


class DiffCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        description = "Uncommitted changes; or give turn, a revision or a path"
        self.commands = [
            Command("diff", description, self.diff, read_only=True),
            Command("diffpart", "", self.part, read_only=True),
        ]

    async def diff(self, call: CommandCall) -> Reply | str:
        first, rest = first_word(call.text)
        if first.lower() == "turn":
            request = await self._turn_request(call, rest)
        else:
            workspace = self._gateway.workspace(call.session)
            git = await versions.open_repository(workspace)
            request, *other = await Arguments(call.session.id, workspace, git).meanings(call.text)
            if other:
                return _which(call.text, request, other[0])
        async with self._subject(call, request) as subject:
            return await self._show(call, request, subject)

    async def part(self, call: CommandCall) -> Reply | str:
        """A button: for one file, or for a further page of the list."""
        request, wanted, number = from_button(call.text)
        async with self._subject(call, request) as subject:
            if wanted != digest(""):
                files = await subject.comparison.files()
                if not (path := await asyncio.to_thread(path_with_digest, wanted, files)):
                    return "That path is not among the changes now."
                request = replace(request, path=path)
            return await self._show(call, request, subject, number)

    async def _show(
        self, call: CommandCall, request: Request, subject: _Subject, page_number: int = 0
    ) -> Reply | str:
        if not (files := await subject.comparison.files(request.path)):
            within = f" in {readable(request.path)}" if request.path else ""
            return f"{subject.if_empty}{within}."
        files = await subject.comparison.with_hunks(files)
        title, link = subject.title, request.button
        notes = [*subject.notes, *subject.comparison.notes]
        if not page_number and (whole := message.whole(title, notes, files, link)):
            return replace(whole, session=request.session)
        summary = message.summary(title, notes, files, link, page_number)
        summary = replace(summary, session=request.session)
        if page_number or not any(file.hunks for file in files):
            return summary
        machine = self._gateway.workspace(None)
        upload = self._gateway.limits(call.session.address.channel).upload_bytes
        limit = min(page.MAX_BYTES, upload // 2)
        html = await page.render(title, notes, files, machine, limit)
        return replace(summary, files=(MemoryFile("changes.html", html),))

    async def _turn_request(self, call: CommandCall, text: str) -> Request:
        if named := _NAMED_TURN.fullmatch(text):
            return Request(named[1], int(named[2]))
        session = await session_of(self._gateway.session_manager, call)
        if not (turns := await session.turns(1)):
            raise UserError("No turn of this session has used a tool yet, so none has a diff.")
        turn, path = turns[0], ""
        if text:
            workspace = self._gateway.workspace(call.session, turn.workspace)
            arguments = Arguments(session.id, workspace, await Checkpoints(workspace).git())
            path = await arguments.path(text, turn.before)
        return Request(session.id, turn.id, path=path)

    @asynccontextmanager
    async def _subject(self, call: CommandCall, request: Request) -> AsyncIterator[_Subject]:
        session = await session_of(self._gateway.session_manager, call, request.session)
        if request.turn is not None:
            yield await self._of_turn(session, request.turn)
            return
        workspace = self._gateway.workspace(session.view)
        git = await versions.open_repository(workspace)
        # A button has only the start of each id, and its commits may be gone.
        old, new = [id and await versions.find_commit(git, id) for id in (request.old, request.new)]
        if (request.old and not old) or (request.new and not new):
            raise UserError(EXPIRED)
        if old and new:
            name = request.revision or f"{old[:7]}..{new[:7]}"
            comparison = Comparison(self._gateway, workspace, git, old, new)
            yield _Subject(comparison, f"Changes in {name}", f"There are no changes in {name}")
            return
        if old == await versions.find_commit(git, "HEAD") and not request.revision:
            words = "uncommitted changes"
        else:
            words = f"changes since {request.revision or (old[:7] if old else 'the beginning')}"
        async with versions.since(self._gateway, workspace, git, old) as comparison:
            yield _Subject(comparison, words[0].upper() + words[1:], f"There are no {words}")

    async def _of_turn(self, session: Session, turn_id: int) -> _Subject:
        turn = await session.turn(turn_id)
        workspace = self._gateway.workspace(session.view, turn.workspace)
        comparison = await versions.of_turn(self._gateway, workspace, turn)
        notes = list(turn.caveats)
        if await self._gateway.session_manager.turns_during(turn):
            notes.append("Another session worked in this folder meanwhile. Its changes show too.")
        if turn.edited_since:
            names = ", ".join(turn.edited_since[:5])
            notes.append(f"This includes what was written just after the turn, in {names}.")
        if not turn.ended_at:
            return _Subject(comparison, "This turn so far", "This turn has changed nothing", notes)
        age = time.time() - turn.ended_at
        name = f"The turn of {format_duration(age)} ago"
        return _Subject(comparison, name, f"{name} changed no files", notes)


def _which(name: str, revision: Request, path: Request) -> Reply:
    buttons = (
        Button("Since the revision", revision.button(None, 0)),
        Button("In the path", path.button(None, 0)),
    )
    return Reply(f"{code(name)} is both a revision and a path. Which do you mean?", (buttons,))
