"""Comparing two versions of a workspace's files, less their secrets. No chat is involved."""

import asyncio
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from gateway.api import (
    SECRET_CONTENT,
    Gateway,
    Git,
    UserError,
    Workspace,
    has_secret_name,
)
from gateway.builtin.commands.diff.files import FileDiff, parse_listing, parse_patch
from gateway.builtin.commands.host_output import was_cut

_MAX_FILES = 300
_MAX_LINES = 20_000
_MAX_LINES_OF_ONE_AMONG_MANY = 3000
_MAX_PATCH_SIZE = 2**20  #: No more is asked for once so much has come.
_MAX_ATTEMPTS = 20

#: The user's config must not change the format, and the repository's must not run a program.
_SETTINGS = (
    *("core.quotePath=true", "core.bigFileThreshold=8m", "core.splitIndex=false"),
    *("diff.autoRefreshIndex=true", "diff.suppressBlankEmpty=false"),
)
_DIFF = (
    *("diff", "--relative", "--find-renames", "--no-color", "--no-ext-diff", "--no-textconv"),
    *("--ignore-submodules=dirty", "--submodule=short", "--src-prefix=a/", "--dst-prefix=b/"),
)
_GREP = ("grep", "-lzE", "--no-color", "--no-full-name", "--no-recurse-submodules")


@dataclass
class Comparison:
    """Of one commit with another, or with the files on disk."""

    _gateway: Gateway
    _workspace: Workspace
    _git: Git
    _old: str
    _new: str | None
    _headings: dict[FileDiff, str] = field(default_factory=dict, init=False)
    #: Sentences of plain text about what the last `files()` left out.
    notes: list[str] = field(default_factory=list, init=False)

    @property
    def _versions(self) -> list[str]:
        return [self._old, self._new] if self._new else [self._old]

    async def files(self, path: str = "") -> list[FileDiff]:
        """The files that differ within `path`, as yet without their hunks."""
        listing = (*_DIFF, "--raw", "--numstat", "--abbrev=4", *self._versions, "--")
        # Given a path, git would not see that a file came there from a secret one elsewhere.
        output = await self._run(*listing, ".")
        if was_cut(output) and path:
            output = await self._run(*listing, literal(path))
        if was_cut(output):
            raise UserError("Too many files differ to be listed. Name a folder or a file as well.")
        self._headings = await asyncio.to_thread(parse_listing, output)
        return [file for file in self._headings if file.is_within(path)]

    async def with_hunks(self, files: Sequence[FileDiff]) -> list[FileDiff]:
        """Some of `files()`, each with its hunks, or with the reason why it has none."""
        secret = await self._secret_by_name(files)
        hunks = await self._hunks(_within_limits([f for f in files if f not in secret]))
        secret |= await self._secret_by_content(hunks)

        def complete(file: FileDiff) -> FileDiff:
            if file in secret:
                return replace(file, omitted="secret")
            if file in hunks:
                return replace(file, hunks=self._gateway.redact(hunks[file]))
            return replace(file, omitted="long") if file.added or file.removed else file

        return list(map(complete, files))

    async def _hunks(self, files: list[FileDiff]) -> dict[FileDiff, str]:
        """A patch that is more than the host returns is asked for again, in halves."""
        found: dict[FileDiff, str] = {}
        batches, size = [files] if files else [], 0
        for _ in range(_MAX_ATTEMPTS):
            if not batches or size > _MAX_PATCH_SIZE:
                break
            batch = batches.pop()
            patch = await self._run(*_DIFF, "-U3", *self._versions, "--", *_pathspecs(batch))
            if not was_cut(patch):
                hunks = await asyncio.to_thread(parse_patch, patch)
                found |= {file: hunks.get(self._headings[file], "") for file in batch}
                size += len(patch)
            elif half := len(batch) // 2:
                batches += batch[half:], batch[:half]
        return found

    async def _secret_by_name(self, files: Sequence[FileDiff]) -> set[FileDiff]:
        (root,) = await self._workspace.resolve(".")

        def is_secret(path: str) -> bool:
            own = any(map((root / path).is_relative_to, self._workspace.own_files))
            return own or has_secret_name(PurePath(path))

        return await asyncio.to_thread(lambda: {f for f in files if any(map(is_secret, f.paths))})

    async def _secret_by_content(self, hunks: dict[FileDiff, str]) -> set[FileDiff]:
        """A key is in the old version or in the hunks, however the file changes meanwhile."""
        if not hunks:
            return set()
        search = (*_GREP, "-e", SECRET_CONTENT, self._old, "--", *_pathspecs(list(hunks)))
        found = (await self._run(*search, good_codes=(0, 1))).split("\0")
        old = {name.removeprefix(f"{self._old}:") for name in found}
        return {
            file
            for file, text in hunks.items()
            if as_returned(file.paths[0]) in old or re.search(SECRET_CONTENT, text)
        }

    async def _run(self, *arguments: str, good_codes: Container[int | None] = (0,)) -> str:
        settings = (word for setting in _SETTINGS for word in ("-c", setting))
        return await self._git.output(*settings, *arguments, good_codes=good_codes)


def literal(path: str) -> str:
    """A pathspec in which no character is special."""
    return f":(literal){path}"


def as_returned(path: str) -> str:
    """A path as it reads in a command's output, where bytes that are not UTF-8 are lost."""
    return path.encode(errors="surrogateescape").decode(errors="replace")


def _pathspecs(files: Sequence[FileDiff]) -> list[str]:
    return [literal(path) for file in files for path in file.paths]


def _within_limits(files: Sequence[FileDiff]) -> list[FileDiff]:
    """Those whose lines are worth fetching. One huge file does not crowd out the others."""
    chosen: list[FileDiff] = []
    most = _MAX_LINES if len(files) == 1 else _MAX_LINES_OF_ONE_AMONG_MANY
    left = _MAX_LINES
    for file in files:
        if 0 < (lines := file.added + file.removed) <= min(most, left):
            chosen.append(file)
            left -= lines
    return chosen[:_MAX_FILES]
