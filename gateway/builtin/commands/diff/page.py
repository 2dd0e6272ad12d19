"""A diff as one HTML file for a phone: it has no script, and loads nothing."""

import asyncio
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files as resources

from gateway.api import Workspace
from gateway.builtin.commands.diff.files import FileDiff, line_counts, readable, totals
from gateway.builtin.commands.diff.lines import Hunk, Line, coloured_hunks

MAX_BYTES = 4 * 2**20
_MAX_LISTED = 1000
_MAX_INDENT, _NEVER_WRAPS = 16, 30  # In characters.
_CLASSES = {"+": ' class="added"', "-": ' class="removed"'}
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
<h1 id="files">{title}</h1>
{notes}
<ul>{listing}</ul>
{sections}
</html>
"""


async def render(
    title: str,
    notes: Sequence[str],
    files: Sequence[FileDiff],
    machine: Workspace,
    limit: int = MAX_BYTES,
) -> str:
    """The page. Files whose lines would take it past about `limit` bytes are only listed."""
    listed = files[:_MAX_LISTED]
    notes = [totals(files), *notes]
    if len(listed) < len(files):
        notes.append(f"Only the first {len(listed):,} files are listed.")
    hunks = await coloured_hunks(listed, machine)
    return await asyncio.to_thread(_page, title, notes, listed, hunks, limit)


def _page(
    title: str,
    notes: Sequence[str],
    files: Sequence[FileDiff],
    hunks: Sequence[Sequence[Hunk]],
    limit: int,
) -> str:
    items, sections = [], []
    for number, (file, own) in enumerate(zip(files, hunks, strict=True), 1):
        name = escape(readable(file.path))
        about = escape(" · ".join(filter(None, [line_counts([file]), *file.remarks])))
        section = _section(number, f"{name} <small>{about}</small>", own) if own else ""
        if (size := len(section.encode())) > limit:
            about += " · no room for it on this page"
        elif section:
            name = f'<a href="#file-{number}">{name}</a>'
            sections.append(section)
            limit -= size
        items.append(f"<li>{name} <small>{about}</small></li>")
    return _PAGE.format(
        title=escape(title),
        style=(resources(__package__) / "static" / "page.css").read_text(),
        notes="".join(f"<p>{escape(note)}</p>" for note in notes),
        listing="\n".join(items),
        sections="\n".join(sections),
    )


def _section(number: int, heading: str, hunks: Sequence[Hunk]) -> str:
    digits = len(str(max(line.number for hunk in hunks for line in hunk.lines)))
    rows = [row for hunk in hunks for row in _rows(hunk)]
    style, body = f"--digits: {digits}ch; --rows: {len(rows)}", "\n".join(rows)
    return (
        f'<details open id="file-{number}"><summary><a href="#files">Files</a>{heading}</summary>'
        f'<div class="lines" style="{style}">\n{body}\n</div></details>'
    )


def _rows(hunk: Hunk) -> Iterator[str]:
    if hunk.lines[0].number > 1:
        yield f'<div class="remark" data-n="⋯ ">{escape(hunk.context)}</div>'
    for line in hunk.lines:
        if line.sign == "\\":
            yield f'<div class="remark">{escape(line.text.strip())}</div>'
            continue
        start, end = line.changed
        marked = f"<mark>{_text(line, start, end)}</mark>" if end > start else ""
        text = _text(line, 0, start) + marked + _text(line, end, len(line.text))
        attributes = f"{_CLASSES.get(line.sign, '')}{_hanging_indent(line.text)}"
        yield f'<div{attributes} data-n="{line.number}{line.sign}">{text}</div>'


def _hanging_indent(text: str) -> str:
    """What wraps is indented more than its line, so that the code keeps its shape."""
    wide = text.expandtabs(4)
    indent = min(len(wide) - len(wide.lstrip()), _MAX_INDENT)
    return f' style="--indent: {indent + 2}ch"' if indent and len(wide) > _NEVER_WRAPS else ""


def _text(line: Line, start: int, end: int) -> str:
    """A stretch of a line, in the colours of its tokens."""
    spans = ((escape(text, False), name) for text, name in line.spans(start, end))
    return "".join(f'<i class="{name}">{text}</i>' if name else text for text, name in spans)
