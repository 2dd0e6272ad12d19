"""An agent's tool calls as a person sees them, in progress messages and requests for approval."""

import difflib
import json
from collections.abc import Sequence

from gateway.base.markdown import code, code_block, shorten

__all__ = ["block", "data", "diff", "files", "one_line", "relative"]

_LINE_LIMIT = 160
_BLOCK_LIMIT = 1500
_FILES_NAMED = 20
_CONTEXT_LINES = 3
#: Comparing lines is quadratic at worst, and runs on the event loop.
_DIFF_LINE_LIMIT = 400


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
    if len(text) > _BLOCK_LIMIT:
        head, tail = text[: _BLOCK_LIMIT * 3 // 5], text[-_BLOCK_LIMIT // 3 :]
        text = f"{head}\n… {len(text) - len(head) - len(tail):,} characters not shown …\n{tail}"
    return code_block(text, language)


def data(value: object) -> str:
    """A call's arguments as a block of JSON, or nothing if it has none."""
    return block(json.dumps(value, indent=2, ensure_ascii=False), "json") if value else ""


def diff(*changes: tuple[str, str]) -> str:
    """One block with the difference between each old and new text."""
    return block("\n".join(_difference(old, new) for old, new in changes), "diff")


def _difference(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    # Some agents send whole files, of which mostly the middle differs.
    start = _shared_start(before, after)
    end = _shared_start(before[start:][::-1], after[start:][::-1])
    start, end = max(start - _CONTEXT_LINES, 0), max(end - _CONTEXT_LINES, 0)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(before), len(after)) > _DIFF_LINE_LIMIT:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    # The headers go: their line numbers would count from the fragment, not from the file's start.
    lines = list(difflib.unified_diff(before, after, n=_CONTEXT_LINES, lineterm=""))[3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _shared_start(first: list[str], second: list[str]) -> int:
    """How many lines at their starts are the same."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))
