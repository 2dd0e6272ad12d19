"""The answer to /context, cut down to what a phone shows at once."""

import re

_LARGEST_SHOWN = 3
#: A table of which a column is headed "Tokens".
_TABLE = re.compile(
    r"^(?P<header>\|(?:.*\|)? Tokens \|.*)\n\|[-|: ]+(?P<rows>(?:\n\|.*)+)", re.MULTILINE
)
_COUNT = re.compile(r"(\d+(?:\.\d+)?)([km]?)", re.IGNORECASE)
_UNITS = {"": 1, "k": 1e3, "m": 1e6}


def shortened(answer: str) -> str:
    """With a line for each category, and of the tools, skills and files only the largest.

    A chat would give each row of these tables a paragraph. Anything else stays as it is.
    """
    return _TABLE.sub(_as_list, answer)


def _as_list(table: re.Match[str]) -> str:
    header = _cells(table["header"])
    rows = [_cells(line) for line in table["rows"].strip().split("\n")]
    if any(len(row) != len(header) for row in rows):
        return table[0]
    lines = [f"- {' · '.join(row)}" for row in rows]
    if header[0] == "Category" or len(rows) <= _LARGEST_SHOWN + 1:
        return "\n".join(lines)
    tokens = {
        line: _count(row[header.index("Tokens")]) for line, row in zip(lines, rows, strict=True)
    }
    largest = sorted(lines, key=lambda line: -tokens[line])[:_LARGEST_SHOWN]
    return "\n".join([*largest, f"- and {len(rows) - len(largest)} smaller"])


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def _count(cell: str) -> float:
    """The number in a cell such as "2.1k" or "~480"."""
    found = _COUNT.search(cell)
    return float(found[1]) * _UNITS[found[2].lower()] if found else 0
