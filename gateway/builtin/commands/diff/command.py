"""/diff, and its buttons."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from gateway.api import (
    Button,
    Checkpoints,
    Command,
    CommandCall,
    Extension,
    Gateway,
    MemoryFile,
    Reply,
    code,
)
from gateway.builtin.commands.buttons import session_of
from gateway.builtin.commands.diff import message, page, versions
from gateway.builtin.commands.diff.files import readable
from gateway.builtin.commands.diff.request import (
    Arguments,
    Request,
    digest,
    first_word,
    from_button,
    path_with_digest,
)
from gateway.builtin.commands.diff.subject import Subject, latest_turn, subject_of

_NAMED_TURN = re.compile(r"([0-9a-f]{10}) (\d{1,9})")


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
        self, call: CommandCall, request: Request, subject: Subject, page_number: int = 0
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
        turn, path = await latest_turn(session), ""
        if text:
            workspace = self._gateway.workspace(call.session, turn.workspace)
            arguments = Arguments(session.id, workspace, await Checkpoints(workspace).git())
            path = await arguments.path(text, turn.before)
        return Request(session.id, turn.id, path=path)

    @asynccontextmanager
    async def _subject(self, call: CommandCall, request: Request) -> AsyncIterator[Subject]:
        session = await session_of(self._gateway.session_manager, call, request.session)
        async with subject_of(self._gateway, session, request) as subject:
            yield subject


def _which(name: str, revision: Request, path: Request) -> Reply:
    buttons = (
        Button("Since the revision", revision.button(None, 0)),
        Button("In the path", path.button(None, 0)),
    )
    return Reply(f"{code(name)} is both a revision and a path. Which do you mean?", (buttons,))
