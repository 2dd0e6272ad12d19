"""Markdown tables, for chats that cannot draw them and screens too narrow to."""

import re
import unicodedata
from itertools import takewhile, zip_longest

from gateway.base.markdown import code_block
from gateway.kit.emphasis import escape_stray_emphasis

_MAX_GRID_WIDTH = 36  # The columns of fixed-width text that a phone shows.
_DELIMITER_ROW = re.compile(r"^[ \t>|:]*-[ \t|:-]*$", re.MULTILINE)
_MARGIN = re.compile(r"[ \t>]*")
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_CODE_OR_BOLD = re.compile(r"`([^`]+)`|\*\*([^*`\\]+)\*\*")
_MARKUP = re.compile(r"[`\\]|\*\*|~~|\]\(")

_Row = list[str]


def reflow_tables(markdown: str, *, grid: bool = True) -> str:
    """Rewrite each table to suit a phone: as an aligned `grid` if it fits, else as a list a row."""
    markdown = re.sub(r"\r\n?", "\n", markdown)
    if not any("|" in row for row in _DELIMITER_ROW.findall(markdown)):
        return markdown
    from markdown_it import MarkdownIt  # Slow to import, and `gateway.api` must not be.

    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown)
    lines = markdown.split("\n")
    for token in reversed(tokens):
        if token.type == "table_open" and token.map:
            start, end = token.map
            table = list(takewhile(lambda line: "|" in line, lines[start:end]))
            lines[start : start + len(table)] = _reflow(table, grid)
    return "\n".join(lines)


def _reflow(table: list[str], grid: bool) -> list[str]:
    if len(table) < 3:
        return table
    header, delimiters, *rows = map(cells, table)
    if len(header) != len(delimiters):  # The header shares its line with a list's marker.
        return table
    text = (grid and _grid(header, delimiters, rows)) or _lists(header, rows)
    margin = _margin(table[1])
    return [margin + line for line in ("", *text.split("\n"), "")]


def _margin(line: str) -> str:
    return match[0] if (match := _MARGIN.match(line)) else ""


def cells(line: str) -> _Row:
    row = _CELL_SEPARATOR.split(line.removeprefix(_margin(line)).rstrip().removeprefix("|"))
    if not row[-1]:
        row.pop()
    return [cell.strip().replace("\\|", "|") for cell in row]


def _grid(header: _Row, delimiters: _Row, rows: list[_Row]) -> str | None:
    """The table as a code block, unless it is too wide or has markup that one cannot show."""
    plain = [[_strip_markup(cell) for cell in row] for row in (header, *rows)]
    columns = list(zip_longest(*plain, fillvalue=""))
    widths = [max(map(_width, column)) for column in columns]
    if sum(widths) + 2 * (len(widths) - 1) > _MAX_GRID_WIDTH:
        return None
    if any(_MARKUP.search(cell) for row in plain for cell in row):
        return None
    right = {
        i for i, cell in enumerate(delimiters) if cell.endswith(":") and not cell.startswith(":")
    }

    def pad(cell: str, column: int) -> str:
        space = " " * (widths[column] - _width(cell))
        return space + cell if column in right else cell + space

    plain.insert(1, ["-" * width for width in widths])
    lines = ("  ".join(pad(cell, i) for i, cell in enumerate(row)).rstrip() for row in plain)
    return code_block("\n".join(lines))


def _lists(header: _Row, rows: list[_Row]) -> str:
    """The table as a short list for each row, headed by the row's first cell."""

    def as_list(row: _Row) -> str:
        (title, subject), *rest = zip_longest(header, row, fillvalue="")
        lines = [f"**{_strip_markup(title)}:** {subject}" if title else f"▸ {subject}"]
        lines += (f"- {name}: {cell or '–'}" if name else f"- {cell}" for name, cell in rest)
        return "\n".join(lines)

    return "\n\n".join(map(as_list, rows))


def _strip_markup(cell: str) -> str:
    if r"\*\*" in escape_stray_emphasis(cell):  # These stars are a glob's or a power's.
        return cell
    return _CODE_OR_BOLD.sub(lambda match: match[1] or match[2], cell)


def _width(text: str) -> int:
    """The columns that `text` takes in a fixed-width font."""
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
