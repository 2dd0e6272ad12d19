"""Which diff is wanted: from what a person types, and to and from a button's 64 bytes."""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from gateway.api import Git, UserError, Workspace, shorten
from gateway.builtin.commands.buttons import EXPIRED
from gateway.builtin.commands.diff.comparison import literal
from gateway.builtin.commands.diff.files import FileDiff, readable
from gateway.builtin.commands.diff.versions import find_commit
from gateway.builtin.commands.typed import as_typed, existing_path

_ID_LENGTH = 12
_RANGE = re.compile(r"(.*?)(\.\.\.?)(.*)")
_BUTTON = re.compile(
    r"(?P<session>[0-9a-f]{10}) (?:t(?P<turn>\d{1,9})|(?P<old>[0-9a-f]*)\.\.(?P<new>[0-9a-f]*))"
    r" (?P<digest>[0-9a-f]{10}) (?P<page>\d{1,3})"
)


@dataclass(frozen=True, slots=True)
class Request:
    """A turn's changes, or else those from the commit `old` to `new`."""

    session: str
    turn: int | None = None
    old: str | None = None  #: None in a repository that has no commit yet.
    new: str | None = None  #: None for the files on disk.
    path: str = ""  #: Empty for the whole workspace.
    revision: str = ""  #: The words in which the person named the commits.

    def button(self, path: str | None, page: int) -> str:
        """Commits go by their ids, so that the button shows the same changes after a commit."""
        commits = "..".join((commit or "")[:_ID_LENGTH] for commit in (self.old, self.new))
        scope = commits if self.turn is None else f"t{self.turn}"
        return f"/diffpart {self.session} {scope} {digest(path or self.path)} {page}"


def from_button(text: str) -> tuple[Request, str, int]:
    """The request less its path, that path's `digest`, and the page."""
    if not (found := _BUTTON.fullmatch(text)):
        raise UserError(EXPIRED)
    turn = int(found["turn"]) if found["turn"] else None
    request = Request(found["session"], turn, found["old"] or None, found["new"] or None)
    return request, found["digest"], int(found["page"])


def digest(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:10]


def path_with_digest(wanted: str, files: Iterable[FileDiff]) -> str | None:
    """The path of one of the files, or of a folder above one."""
    own = {PurePosixPath(path) for file in files for path in file.paths}
    paths = {str(path) for file in own for path in (file, *file.parents[:-1])}
    return next((path for path in paths if digest(path) == wanted), None)


class Arguments:
    """Reads `[REVISION] [--] [PATH]`. No word of it reaches git where an option could stand."""

    def __init__(self, session: str, workspace: Workspace, git: Git) -> None:
        self._session, self._workspace, self._git = session, workspace, git

    async def meanings(self, text: str) -> list[Request]:
        """What the text may ask for: two things, if it names both a revision and a path."""
        uncommitted = Request(self._session, old=await find_commit(self._git, "HEAD"))
        if not text:
            return [uncommitted]
        first, rest = first_word(text)
        if as_typed(first) == "--":
            return [replace(uncommitted, path=await self.path(text, uncommitted.old))]
        commits = await self.commits(as_typed(first))
        path = await self._find_path(text, uncommitted.old)
        meanings = [] if path is None else [replace(uncommitted, path=path)]
        if commits and not (rest and meanings):
            meanings.insert(0, replace(commits, path=await self.path(rest, commits.old)))
        if not meanings:
            raise UserError(
                f"{quoted(text)} is no revision, and no file or folder of the workspace. "
                "Send `/diff`, `/diff turn`, `/diff REVISION` or `/diff PATH`."
            )
        return meanings

    async def path(self, text: str, commit: str | None) -> str:
        """The path that `[--] [PATH]` names, on disk or in the commit."""
        first, rest = first_word(text)
        if not (text := rest if as_typed(first) == "--" else text):
            return ""
        if (path := await self._find_path(text, commit)) is None:
            raise UserError(f"{quoted(text)} is no file or folder of the workspace.")
        return path

    async def _find_path(self, text: str, commit: str | None) -> str | None:
        on_disk = await existing_path(self._workspace, text)
        named = on_disk or as_typed(text)
        if named.startswith("/"):
            named = posixpath.relpath(named, self._workspace.root)
        if (path := within_workspace(named)) is None:
            return None
        found = on_disk or (
            commit and await self._git.output("ls-tree", commit, "--", literal(path or "."))
        )
        return path if found else None

    async def commits(self, revision: str) -> Request | None:
        """As git reads `A`, `A..B` and `A...B`."""
        if old := await find_commit(self._git, revision):
            return Request(self._session, old=old, revision=revision)
        if not (span := _RANGE.fullmatch(revision)) or not (span[1] or span[3]):
            return None
        old, new = [await find_commit(self._git, end or "HEAD") for end in span.group(1, 3)]
        if not (old and new):
            return None
        if span[2] == "...":
            old = (await self._git.output("merge-base", old, new, good_codes=(0, 1))).strip()
        if not old:
            raise UserError(f"The two ends of {quoted(revision)} have no commit in common.")
        return Request(self._session, old=old, new=new, revision=revision)


def within_workspace(path: str) -> str | None:
    """The path normalised: empty for the workspace itself, None if it leads out of that."""
    path = posixpath.normpath(path)
    if f"{path}/".startswith(("../", "/")) or "\0" in path:
        return None
    return "" if path == "." else path


def first_word(text: str) -> tuple[str, str]:
    first, rest = [*text.split(maxsplit=1), "", ""][:2]
    return first, rest


def quoted(text: str) -> str:
    return f"“{shorten(readable(text), 100)}”"
