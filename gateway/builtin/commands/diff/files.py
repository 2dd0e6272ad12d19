"""One file's part of a diff, and how it is read from git's output."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gateway.api import format_count, printable

Kind = Literal["added", "changed", "removed", "renamed"]
Omitted = Literal["secret", "binary", "long", "folder"]

_KINDS: dict[str, Kind] = {"A": "added", "D": "removed", "R": "renamed"}
_OMITTED = {
    "secret": "not shown in case of secrets",
    "binary": "binary or very large",
    "long": "too long to show here",
    "folder": "a repository, or a folder of many files",
}
_MODES = {"100644": "a plain file", "100755": "executable", "120000": "a link"}
#: These can make code read otherwise than it runs.
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class FileDiff:
    #: From the workspace. Bytes that are not UTF-8 are surrogates, so show it through `readable`.
    path: str
    kind: Kind
    old_path: str | None = None  #: If it was renamed.
    added: int = 0  #: Lines.
    removed: int = 0
    new_mode: str | None = None  #: Git's, if a file that stays has another mode than before.
    hunks: str = ""  #: In the unified format, from the first "@@".
    omitted: Omitted | None = None  #: Why there are no `hunks`, although the content differs.

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.old_path, self.path) if self.old_path else (self.path,)

    @property
    def remarks(self) -> list[str]:
        """What the lines alone do not tell, in plain text."""
        remarks = {
            "added": ["new"],
            "removed": ["deleted"],
            "renamed": [f"was {readable(self.old_path or '')}"],
        }.get(self.kind, [])
        if self.new_mode:
            remarks.append(f"now {_MODES.get(self.new_mode, 'a submodule')}")
        if self.omitted:
            remarks.append(_OMITTED[self.omitted])
        return remarks if remarks or self.added or self.removed else ["other permissions"]

    def is_within(self, path: str) -> bool:
        """Whether it is or was that file, or in that folder. An empty path is the workspace."""
        return not path or any(f"{own}/".startswith(f"{path}/") for own in self.paths)


def readable(path: str) -> str:
    return printable(path, strict=True)


def line_counts(files: Sequence[FileDiff]) -> str:
    """The lines added and removed, less a count that is zero."""
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return " ".join(f"{sign}{n:,}" for sign, n in (("+", added), ("−", removed)) if n)


def totals(files: Sequence[FileDiff]) -> str:
    return f"{format_count(len(files), 'file')} {line_counts(files)}".rstrip()


def parse_listing(output: str) -> dict[FileDiff, str]:
    """The files of `git diff --raw --numstat`, each with the line that heads its patch."""
    lines = output.split("\n")[:-1]
    counts = deque(line.split("\t", 2) for line in lines if not line.startswith(":"))
    files = {}
    for about, *names in (line.split("\t") for line in lines if line.startswith(":")):
        old_mode, new_mode, _, _, status = about[1:].split()
        kind = _KINDS.get(status[0], "changed")
        # Git counts no lines for a file that it lists and then finds unchanged.
        if not (counts and (kind == "renamed" or counts[0][2] == names[0])):
            continue
        added, removed, _ = counts.popleft()
        is_binary, stays = added == "-", kind in ("changed", "renamed")
        file = FileDiff(
            path=unquote(names[-1]),
            kind=kind,
            old_path=unquote(names[0]) if kind == "renamed" else None,
            added=0 if is_binary else int(added),
            removed=0 if is_binary else int(removed),
            new_mode=new_mode if stays and old_mode != new_mode else None,
            omitted="binary" if is_binary else None,
        )
        files[file] = f"diff --git {_prefixed('a/', names[0])} {_prefixed('b/', names[-1])}"
    return files


def parse_patch(patch: str) -> dict[str, str]:
    """Each file's hunks, by the line that heads its patch. A file that became a link has two."""
    found: dict[str, str] = defaultdict(str)
    for section in re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE):
        head, at, rest = section.partition("\n@@")
        found[head.partition("\n")[0]] += at.lstrip() + rest
    return {heading: _visible(hunks) for heading, hunks in found.items()}


def unquote(name: str) -> str:
    """A path that git has written in ASCII, as it does with `core.quotePath`."""
    if not name.startswith('"'):
        return name
    raw = name[1:-1].encode().decode("unicode_escape").encode("latin-1")
    return raw.decode(errors="surrogateescape")


def _prefixed(prefix: str, name: str) -> str:
    return f'"{prefix}{name[1:]}' if name.startswith('"') else prefix + name


def _visible(hunks: str) -> str:
    """Carriage returns show, unless every line has one."""
    if not re.search(r"^[-+ ].*(?<!\r)\n(?!\\)", hunks, re.MULTILINE):
        hunks = hunks.replace("\r\n", "\n")
    text = printable(hunks.replace("\r", "␍"))
    return _DIRECTION_MARKS.sub("\N{REPLACEMENT CHARACTER}", text).removesuffix("\n")
