"""An agent's tool calls as a person sees them, in progress messages and requests for approval."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from gateway.base.markdown import code, code_block, escape, shorten
from gateway.contract.agent_events import Asked, FileEdit
from gateway.kit import line_diff
from gateway.kit.secret_files import SECRET_CONTENT, has_secret_name

__all__ = ["block", "data", "diff", "files", "full_detail", "one_line", "relative", "with_changes"]

_LINE_LIMIT = 160
_BLOCK_LIMIT = 1500
_FILES_NAMED = 20
_FILES_SHOWN = 4
_FULL_LIMIT = 200_000


def one_line(text: str, limit: int = _LINE_LIMIT) -> str:
    """The start of some text as one line of plain text, of at most `limit` characters."""
    # The text may be huge, and what follows `limit` words is cut off anyway.
    return shorten(" ".join(text.split(maxsplit=limit)), limit)


def relative(path: str, workspace: str) -> str:
    """A path as plain text, from the workspace if it is in there."""
    return path.removeprefix(f"{workspace}/")


def files(paths: Sequence[str], workspace: str) -> str:
    """The first of these paths in Markdown, and how many more there are."""
    names = ", ".join(code(relative(path, workspace)) for path in paths[:_FILES_NAMED])
    return f"{names} and {len(paths) - _FILES_NAMED} more" if len(paths) > _FILES_NAMED else names


def block(text: str, language: str = "") -> str:
    """A code block. Long text keeps both its ends, since a command may do its harm in either."""
    return code_block(_both_ends(text, _BLOCK_LIMIT), language)


def data(value: object) -> str:
    """A call's arguments as a block of JSON, or nothing if it has none."""
    return block(_as_json(value), "json") if value else ""


def diff(*changes: tuple[str, str]) -> str:
    """One block with the difference between each old and new text."""
    lines = [line for old, new in changes for line in line_diff.between(old, new)]
    return code_block(line_diff.shortened(lines, _BLOCK_LIMIT), "diff")


def full_detail(shown: object) -> str:
    """`Asked.full_detail` for the text of a `block`, or the value of `data`. Empty if that fits."""
    text = shown if isinstance(shown, str) else _as_json(shown)
    return _both_ends(text, _FULL_LIMIT) if len(text) > _BLOCK_LIMIT else ""


def with_changes(asked: Asked, changes: Sequence[FileEdit], workspace: str) -> Asked:
    """A request for approval, with the title and the details of these changes to files."""
    if not changes:
        return asked
    files = [_ChangedFile.of(change, workspace) for change in changes]
    room = _room_for_each([line_diff.size(file.lines) for file in files[:_FILES_SHOWN]])
    parts, whole = [], len(files) <= _FILES_NAMED
    for number, file in enumerate(files[:_FILES_NAMED]):
        shown = line_diff.shortened(file.lines, room) if number < _FILES_SHOWN else ""
        whole = whole and shown == "\n".join(file.lines)
        heading = file.heading(code, escape, with_verb=len(files) > 1)
        parts.append(f"{heading}\n{code_block(shown, 'diff')}" if shown else heading)
    if rest := files[_FILES_NAMED:]:
        counts = _counts(sum(f.added for f in rest), sum(f.removed for f in rest))
        parts.append(" · ".join(filter(None, [f"And {len(rest)} more", counts])))
    texts = ("\n".join([file.heading(str, str, with_verb=True), *file.lines]) for file in files)
    return replace(
        asked,
        title=_title([file.verb for file in files]),
        detail="\n".join(parts),
        full_detail="" if whole else _both_ends("\n\n".join(texts), _FULL_LIMIT),
        changes=tuple(changes),
    )


@dataclass(frozen=True)
class _ChangedFile:
    verb: str
    names: list[str]
    added: int
    removed: int
    notes: list[str]
    lines: list[str]  #: Those that may be shown.

    @classmethod
    def of(cls, change: FileEdit, workspace: str) -> Self:
        names = [relative(path, workspace) for path in (change.path, change.moved_to) if path]
        lines = change.patch.splitlines() or line_diff.between(change.old, change.new)
        shown = lines
        if any(re.search(SECRET_CONTENT, text) for text in (change.old, change.new, change.patch)):
            shown = []
        elif change.secret or any(has_secret_name(PurePath(name)) for name in names):
            shown = [line for line in lines if line.startswith("+")]  # The agent's own words.
        withheld = "" if shown == lines else "what it holds is not shown, in case of secrets"
        unknown = "replacing anything that it holds" if change.kind == "write" else ""
        verb = "move" if change.moved_to else change.kind
        return cls(verb, names, *line_diff.counts(lines), [unknown, change.note, withheld], shown)

    def heading(
        self, name: Callable[[str], str], text: Callable[[str], str], *, with_verb: bool
    ) -> str:
        verb = f"{self.verb.capitalize()} " if with_verb else ""
        file = verb + " to ".join(map(name, self.names))
        words = (file, _counts(self.added, self.removed), *map(text, self.notes))
        return " · ".join(filter(None, words))


def _room_for_each(sizes: list[int]) -> int:
    """An equal share of a block for each text, and for the long ones what the short ones leave."""
    share = _BLOCK_LIMIT // len(sizes)
    short = [size for size in sizes if size <= share]
    return (_BLOCK_LIMIT - sum(short)) // (len(sizes) - len(short)) if short != sizes else share


def _title(verbs: list[str]) -> str:
    """Such as "Edit 2 files, delete 1"."""
    parts = [f"{verb} {count}" for verb, count in Counter(verbs).items()]
    if len(verbs) == 1:
        parts = [f"{verbs[0]} a file"]
    else:
        parts[0] += " files" if verbs.count(verbs[0]) > 1 else " file"
    return ", ".join(parts).capitalize()


def _counts(added: int, removed: int) -> str:
    return " ".join(f"{sign}{count:,}" for sign, count in (("+", added), ("−", removed)) if count)


def _as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _both_ends(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 3 // 5], text[-limit // 3 :]
    return f"{head}\n… {len(text) - len(head) - len(tail):,} characters not shown …\n{tail}"
