"""Checkpoints of a workspace's files. The modules of this package do the work, on its host."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from gateway.contract.extension import UserError
from gateway.hosts.workspace import Workspace
from gateway.kit.checkpoints import restoring, taking
from gateway.kit.checkpoints.restoring import Kind, Status
from gateway.kit.git import Git

T = TypeVar("T")

_TIMEOUT = 60.0


@dataclass(frozen=True, slots=True)
class FileChange:
    """How a file differs between two checkpoints. A binary file has no lines."""

    path: str  #: From the workspace. Bytes that are not UTF-8 read as U+FFFD.
    kind: Kind  #: A renamed file is one that was removed and one that was added.
    added: int  #: Lines.
    removed: int  #: Lines.


@dataclass(frozen=True, slots=True)
class FileRestore:
    """What `Checkpoints.restore` did with a file."""

    path: str  #: As in `FileChange`.
    kind: Kind  #: The change to take back, so a file that was "added" is deleted.
    #: "restored", or in a dry run "ready"; "same" if there was nothing to do. Otherwise the file is
    #: left alone: it was "edited" since, it is "blocked" by a file, folder or link that has to
    #: stay, its content has "expired" from the checkpoints, or the file system "failed".
    status: Status


class Checkpoints:
    """The exact bytes and modes of a workspace's files at moments in the last week.

    They are kept inside the git dir, apart from the repository's own objects, refs and index.
    Ignored files, files over 10 MiB, submodules and nested repositories are left out.
    Every failure is a `UserError` that says why.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._place: dict[str, str] | None = None

    async def take(self) -> str | None:
        """An id for the files as they are now; None if the folder is in no repository."""
        return await self._call(taking.take, str(self._workspace.root))

    async def changes(self, before: str, after: str) -> list[FileChange]:
        """The files that differ, by name. One that either checkpoint left out is not among them."""
        if before == after:
            return []
        found = await self._call(restoring.changes, await self._locate(), *_ids(before, after))
        return [FileChange(*fields) for fields in found]

    async def restore(
        self, before: str, after: str, *, only: Iterable[str] | None = None, dry_run: bool = False
    ) -> list[FileRestore]:
        """Make each of the `changes`, or `only` those paths, as it was `before`.

        A file is touched only if it still is as it was `after`, and never through a link. So a
        second call does no harm, and one with the two ids swapped takes the first back.
        """
        place, paths = await self._locate(), None if only is None else list(only)
        found = await self._call(restoring.restore, place, *_ids(before, after), paths, dry_run)
        return [FileRestore(*fields) for fields in found]

    async def git(self) -> Git:
        """Git in the workspace, for which each checkpoint's id names a commit.

        That commit has only the workspace's part of the repository, and its files are as they were
        on disk: where git converts line ends or runs a filter, they differ from a real commit's.
        """
        objects = (await self._locate())["store"] + "/objects"
        quoted = re.sub(r'["\\]', r"\\\g<0>", objects)
        env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}
        return await Git.open(self._workspace, env)

    async def prune(self) -> None:
        """Remove what is too old or too much. `take` does so too, at least once a day."""
        await self._call(taking.prune, str(self._workspace.root))

    async def _locate(self) -> dict[str, str]:
        self._place = self._place or await self._call(taking.locate, str(self._workspace.root))
        if not self._place:
            raise UserError("The folder is not in a git repository.")
        return self._place

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await self._workspace.run_function(function, *arguments, timeout=_TIMEOUT)
        except TimeoutError:
            raise UserError(f"Git took more than {_TIMEOUT:g} s over the checkpoint.") from None
        except OSError as error:
            raise UserError(str(error)) from error


def _ids(*checkpoints: str) -> tuple[str, ...]:
    if not all(re.fullmatch("[0-9a-f]{40,64}", checkpoint) for checkpoint in checkpoints):
        raise UserError("That is not the id of a checkpoint.")
    return checkpoints
