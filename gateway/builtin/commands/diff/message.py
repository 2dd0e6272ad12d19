"""A diff as a chat message: all of a short one, or the list of a long one's files."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from gateway.api import Button, Buttons, Reply, code, code_block, escape, in_rows, shorten
from gateway.builtin.commands.diff.files import FileDiff, line_counts, readable, totals

#: A button's data: for the diff of a path, or with None for a page of this diff's files.
Link = Callable[[str | None, int], str]

_PER_PAGE = 20  #: Four rows of buttons, which leaves one for the next page.
_NAMED_BUTTONS = 8
_INLINE, _INLINE_FOR_ONE_FILE = 1800, 3500
_PREVIEW = 1000
_NAME_WIDTH, _LABEL_WIDTH = 50, 22


def whole(title: str, notes: Sequence[str], files: Sequence[FileDiff], link: Link) -> Reply | None:
    """Every file with its lines; None if that is too long to read in a chat."""
    limit = _INLINE if len(files) > 1 else _INLINE_FOR_ONE_FILE
    if len(files) > _PER_PAGE or sum(len(file.hunks) for file in files) > limit:
        return None
    lines, buttons = _entries(files, 0, link)
    blocks = (f"\n{code_block(file.hunks, 'diff')}" if file.hunks else "" for file in files)
    body = "\n".join(line + block for line, block in zip(lines, blocks, strict=True))
    text = f"{_heading(title, notes, files)}\n\n{body}"
    return Reply(text, buttons if len(files) > 1 else ()) if len(text) <= limit else None


def summary(
    title: str, notes: Sequence[str], files: Sequence[FileDiff], link: Link, page: int = 0
) -> Reply:
    """One page of the list of files; or of a single file, its first lines."""
    first = min(page, (len(files) - 1) // _PER_PAGE) * _PER_PAGE
    lines, buttons = _entries(files[first : first + _PER_PAGE], first, link)
    if len(files) == 1:
        start = files[0].hunks[:_PREVIEW].rpartition("\n")[0]
        lines, buttons = [*lines, code_block(f"{start}\n…", "diff")], ()
    if (more := len(files) - first - _PER_PAGE) > 0:
        buttons += ((Button(f"More files ({more:,})", link(None, page + 1)),),)
    return Reply("\n".join([_heading(title, notes, files), "", *lines]), buttons)


def _heading(title: str, notes: Sequence[str], files: Sequence[FileDiff]) -> str:
    sizes = f" · {totals(files)}" if len(files) > 1 else ""
    return "\n".join([f"**{escape(title)}**{sizes}", *map(escape, notes)])


def _entries(files: Sequence[FileDiff], skipped: int, link: Link) -> tuple[list[str], Buttons]:
    """A line for each file, and a button for each that has more to show.

    A few buttons bear their files' names. Many, or two with one name, bear the lines' numbers.
    """
    numbered = dict(enumerate(files, skipped + 1))
    labels = {
        number: shorten(readable(PurePath(file.path).name), _LABEL_WIDTH)
        for number, file in numbered.items()
        if file.hunks or file.omitted in ("long", "folder")
    }
    lines, width = list(map(_line, files)), 2
    if len(labels) > _NAMED_BUTTONS or _clash(labels):
        labels, width = {number: str(number) for number in labels}, 5
        lines = [f"**{number}** {line}" for number, line in zip(numbered, lines, strict=True)]
    buttons = [Button(label, link(numbered[n].path, 0)) for n, label in labels.items()]
    return lines, in_rows(buttons, width)


def _clash(labels: dict[int, str]) -> bool:
    return len({label.strip() for label in labels.values()} - {""}) < len(labels)


def _line(file: FileDiff) -> str:
    name = readable(file.path)
    name = name if len(name) <= _NAME_WIDTH else f"…{name[1 - _NAME_WIDTH :]}"
    remarks = (escape(shorten(remark, _NAME_WIDTH)) for remark in file.remarks)
    return f"{code(name)} {' · '.join(filter(None, [line_counts([file]), *remarks]))}"
