"""Looking at the files that a request for approval names, which no codec can do."""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gateway.base.tasks import describe
from gateway.contract.agent_events import Asked, FileEdit, LastingRule
from gateway.contract.agent_requests import Answer
from gateway.hosts.workspace import Workspace
from gateway.kit import plain_reads, previews, read_check
from gateway.kit.secret_files import SECRET_CONTENT, has_secret_name

log = logging.getLogger(__name__)

#: For all the requests of one step, during which their session takes no other input.
_TIMEOUT = 5.0
_MAX_FILES = 100
_MAX_BYTES = 500_000


class AskFiles:
    """Serves the requests of one step. If it cannot look in time, a person is asked."""

    def __init__(
        self, workspace: Workspace, protected: Sequence[Path], readable: Sequence[Path]
    ) -> None:
        self._workspace, self._protected, self._readable = workspace, protected, readable
        self._root = str(workspace.root)
        self._deadline = asyncio.get_running_loop().time() + _TIMEOUT

    async def look(self, asked: Asked) -> Asked | Answer:
        """The request as a person is to see it, or the answer to one that needs nobody."""
        changes = [_unseen(change) for change in asked.changes]
        lasting: tuple[LastingRule, ...] = ()
        try:
            async with asyncio.timeout_at(self._deadline):
                if asked.reads and await self._may_read(asked.reads):
                    return Answer(asked.id, "allow")
                looked = [await self._complete(change) for change in asked.changes[:_MAX_FILES]]
                changes[:_MAX_FILES] = [change for several in looked for change in several]
                if asked.lasting and changes and await self._are_where_they_seem(asked.changes):
                    lasting = asked.lasting
        except Exception as error:  # Raising would have the same request read again, for ever.
            log.warning("could not look at the files of a request: %s", describe(error))
        if not changes:
            return asked
        asked = replace(asked, lasting=lasting)
        return await asyncio.to_thread(previews.with_changes, asked, changes, self._root)

    async def _may_read(self, patterns: Sequence[str]) -> bool:
        names = await self._workspace.run_function(
            read_check.names_inside,
            patterns,
            [self._root, *map(str, self._readable)],
            [str(path) for path in self._protected],
            plain_reads.PROGRAMS,
            timeout=_TIMEOUT,
        )
        return names is not None and not any(has_secret_name(Path(name)) for name in names)

    async def _are_where_they_seem(self, changes: Sequence[FileEdit]) -> bool:
        """A saved rule goes by the names, so it must not cover a file that a link leads to."""
        names = [name for change in changes for name in (change.path, change.moved_to) if name]
        root, *paths = await self._workspace.resolve(".", *names)
        return all(self._is_direct(root, *pair) for pair in zip(names, paths, strict=True))

    def _is_direct(self, root: Path, name: str, resolved: Path) -> bool:
        return resolved in (Path(name), root / previews.relative(name, self._root))

    async def _complete(self, change: FileEdit) -> list[FileEdit]:
        """A change with what its file holds now, after the loss of a file that it is moved over."""
        lost = []
        with suppress(PermissionError):
            if change.moved_to and await self._workspace.stat(change.moved_to):
                lost = await self._complete(FileEdit(change.moved_to, "delete"))
        root, path = await self._workspace.resolve(".", change.path)
        inside = path.is_relative_to(root)
        name = path.relative_to(root) if inside else path
        if not self._is_direct(root, change.path, path):
            change = _noted(change, f"leads to {name}")
        # Outside the workspace, names say too little about where secrets are.
        unlisted = not inside and change.kind != "edit"
        if unlisted or has_secret_name(name) or any(map(path.is_relative_to, self._protected)):
            change = replace(change, secret=True)
        return [*lost, await self._with_content(change, path)]

    async def _with_content(self, change: FileEdit, path: Path) -> FileEdit:
        try:
            data = await self._workspace.read(path, limit=_MAX_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            return replace(change, kind="create", old="") if change.kind == "write" else change
        except ConnectionError:
            raise
        except OSError:
            return _unseen(change)
        text = data.decode(errors="replace")
        if re.search(SECRET_CONTENT, text):
            change = replace(change, secret=True)
        if change.kind == "edit":
            return change
        change = replace(change, kind="overwrite") if change.kind == "write" else change
        if len(data) > _MAX_BYTES:
            return _noted(replace(change, old=""), f"over {_MAX_BYTES // 1000} kB are lost")
        if "\0" in text:
            return _noted(replace(change, old=""), f"{len(data):,} bytes of binary data are lost")
        return replace(change, old=text)


def _unseen(change: FileEdit) -> FileEdit:
    """A file that was not looked at may be a link to a secret one."""
    return _noted(replace(change, secret=True), "the file was not read")


def _noted(change: FileEdit, note: str) -> FileEdit:
    return replace(change, note=" · ".join(filter(None, [change.note, note])))
