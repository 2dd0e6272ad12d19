"""What can be compared: commits, the files on disk, and the checkpoints around a turn."""

import posixpath
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from gateway.api import Checkpoints, Gateway, Git, TurnRecord, UserError, Workspace
from gateway.builtin.commands.diff.comparison import Comparison, as_returned, literal
from gateway.builtin.commands.diff.files import FileDiff, unquote
from gateway.builtin.commands.host_output import was_cut

_MAX_NEW_FILES = 1000
_MAX_NEW_FOLDERS = 30
_MAX_IN_A_NEW_FOLDER = 200
_TIMEOUT = 20.0
#: The copy keeps its date, by which git tells which of its entries it can trust.
_COPY_INDEX = 'to=$(mktemp -d) && { [ ! -e "$1" ] || cp -p -- "$1" "$to/index"; } && echo "$to"'


async def find_commit(git: Git, revision: str) -> str | None:
    """The id of the commit that a person's words name."""
    if revision.startswith(("-", "^")) or not revision.isprintable():
        return None
    done = await git.run("rev-parse", "--verify", "-q", f"{revision}^{{commit}}")
    return done.stdout.strip() if done.code == 0 else None


async def open_repository(workspace: Workspace) -> Git:
    git = await Git.open(workspace)
    done = await git.run("rev-parse", "--is-inside-work-tree")
    if "not a git repository" in done.stderr or done.stdout.strip() == "false":
        raise UserError("This workspace is not a git repository, so it has no diff.")
    if done.code != 0:
        await git.output("rev-parse", "--git-dir")  # This raises, with git's reason.
    return git


@asynccontextmanager
async def since(
    gateway: Gateway, workspace: Workspace, git: Git, commit: str | None
) -> AsyncIterator[Comparison]:
    """A commit, or with None no files at all, and the files on disk, new ones included."""
    old = commit or (await git.output("hash-object", "-t", "tree", "/dev/null")).strip()
    index = (await git.output("rev-parse", "--git-path", "index")).removesuffix("\n")
    copied = await workspace.run(["/bin/sh", "-c", _COPY_INDEX, "sh", index], timeout=_TIMEOUT)
    if copied.code != 0:
        raise UserError(f"Git's index could not be copied: {copied.stderr.strip()}")
    folder = copied.stdout.removesuffix("\n")
    try:
        private = await Git.open(workspace, {"GIT_INDEX_FILE": f"{folder}/index"})
        yield _WithNewFiles(gateway, workspace, private, old, None)
    finally:
        with suppress(OSError):
            await workspace.run(["rm", "-rf", "--", folder], timeout=_TIMEOUT)


async def of_turn(gateway: Gateway, workspace: Workspace, turn: TurnRecord) -> Comparison:
    """The files before a turn and after it; or as they are now, if it is still running."""
    checkpoints = Checkpoints(workspace)
    after = turn.after or (turn.before and not turn.ended_at and await checkpoints.take())
    if not (turn.before and after):
        raise UserError(f"That turn has no diff. {turn.problem}".rstrip())
    changes = await checkpoints.changes(turn.before, after)
    git = await checkpoints.git()
    return _OfCheckpoints(gateway, workspace, git, turn.before, after, {c.path for c in changes})


@dataclass
class _OfCheckpoints(Comparison):
    """Their trees say too much of a file that one of them left out, and too little of modes."""

    _changed: set[str]

    async def files(self, path: str = "") -> list[FileDiff]:
        changed = self._changed
        files = [f for f in await super().files() if changed & set(map(as_returned, f.paths))]
        listed = {as_returned(name) for file in files for name in file.paths}
        files += (FileDiff(name, "changed") for name in changed - listed)
        return sorted((f for f in files if f.is_within(path)), key=lambda file: file.path)


class _WithNewFiles(Comparison):
    """Git reads the files itself, so it converts line ends and runs filters as in a commit.

    It sees a new file only through an entry in the index, so its index must be a private copy.
    """

    async def files(self, path: str = "") -> list[FileDiff]:
        new = await self._untracked(path)
        folders = [
            FileDiff(name[:-1], "added", omitted="folder") for name in new if name[-1] == "/"
        ]
        if names := [name for name in new if name[-1] != "/"]:
            prefix = (await self._run("rev-parse", "--show-prefix")).removesuffix("\n")
            empty = (await self._run("hash-object", "/dev/null")).strip()
            entries = (f"100644,{empty},{prefix}{name}" for name in names)
            options = (word for entry in entries for word in ("--cacheinfo", entry))
            await self._run("update-index", "--add", "--replace", *options)
        return sorted(await super().files(path) + folders, key=lambda file: file.path)

    async def _untracked(self, path: str) -> list[str]:
        """Files, and with a final slash the folders whose files are not listed."""
        self.notes = []
        if len(names := await self._others(path)) <= _MAX_NEW_FILES:
            return names
        names = await self._others(path, "--directory", "--no-empty-directory")
        for folder in [name for name in names if name.endswith("/")][:_MAX_NEW_FOLDERS]:
            if len(inside := await self._others(folder)) <= _MAX_IN_A_NEW_FOLDER:
                names.remove(folder)
                names += inside
        if len(names) > _MAX_NEW_FILES:
            self.notes = [f"Of the new files, only {_MAX_NEW_FILES:,} are listed."]
        # The files of the fullest folders are the likeliest to be generated.
        crowds = Counter(map(posixpath.dirname, names))
        return sorted(names, key=lambda name: crowds[posixpath.dirname(name)])[:_MAX_NEW_FILES]

    async def _others(self, path: str, *options: str) -> list[str]:
        listing = ("ls-files", "--others", "--exclude-standard", *options)
        output = await self._run(*listing, "--", literal(path) if path else ".")
        return list(map(unquote, output.split("\n")[int(was_cut(output)) : -1]))
