"""Checkpoints of a workspace's files. The modules of this package do the work, on its host."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

from gateway.contract.extension import UserError
from gateway.hosts.workspace import Workspace
from gateway.kit.checkpoints import restoring, taking
from gateway.kit.git import Git

T = TypeVar("T")
Kind = Literal["added", "changed", "removed"]

_TIMEOUT = 60.0


@dataclass(frozen=True, slots=True)
class FileChange:
    """How a file differs between two checkpoints. A binary file has no lines."""

    path: str  #: From the workspace. Bytes that are not UTF-8 read as U+FFFD.
    kind: Kind  #: A renamed file is one that was removed and one that was added.
    added: int  #: Lines.
    removed: int  #: Lines.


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
        return [
            FileChange(_readable(name), cast(Kind, kind), added, removed)
            for name, kind, added, removed in found
        ]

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


def _readable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")
