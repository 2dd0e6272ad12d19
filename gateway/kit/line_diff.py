"""The difference between two texts, as lines that each begin with "-", "+" or a space."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gateway.base.markdown import shorten

#: Stands where unchanged lines are left out.
GAP = "@@"

_CONTEXT_LINES = 3
#: `difflib` is quadratic at worst, and runs on the event loop. It gets at most so many lines.
_COMPARED_AT_ONCE = 400
#: Between the first and the last change. More are all given as removed and added.
_COMPARED_AT_ALL = 5000
_SPLITS = 8
_LONGEST_LINE = 200
#: A shorter line counts as this long, or a card of them would be many screens high.
_SHORTEST_LINE = 25


def between(old: str, new: str) -> list[str]:
    """The changed lines with a few around them, and no line numbers: a text may be a fragment."""
    lines = list(_compare(old.splitlines(), new.splitlines(), _SPLITS))
    shown: list[str] = []
    end = 0  # Of the lines that are shown so far.
    for number, line in enumerate(lines):
        if line[0] != " ":
            start = max(number - _CONTEXT_LINES, end)
            shown += [GAP] if shown and start > end else []
            end = number + _CONTEXT_LINES + 1
            shown += lines[start:end]
    return shown


def counts(lines: Sequence[str]) -> tuple[int, int]:
    """How many lines are added, and how many removed."""
    signs = Counter(line[:1] for line in lines)
    return signs["+"], signs["-"]


def size(lines: Iterable[str]) -> int:
    """How much room these lines take, in characters."""
    return sum(max(len(line) + 1, _SHORTEST_LINE) for line in lines)


def shortened(lines: Sequence[str], limit: int) -> str:
    """About `limit` characters. Removed lines get at least half, and what is missing is counted."""
    if size(lines) <= limit:
        return "\n".join(lines)
    removed = _first(lines, "-", limit // 2)
    added = _first(lines, "+", limit - size(removed.values()))
    kept = _first(lines, "-", limit - size(added.values())) | added
    shown = [kept[number] for number in sorted(kept)]
    missing = zip(counts(lines), counts(shown), ("added", "removed"), strict=True)
    rest = " and ".join(f"{total - seen:,} {what}" for total, seen, what in missing if total > seen)
    return "\n".join([*shown, f"… not shown: {rest}"] if rest else shown)


def _first(lines: Sequence[str], sign: str, room: int) -> dict[int, str]:
    """The first lines with this sign that fit, by their numbers."""
    kept = {}
    for number, line in enumerate(lines):
        if line.startswith(sign):
            cut = shorten(line, _LONGEST_LINE)
            if (room := room - size([cut])) < 0:
                break
            kept[number] = cut
    return kept


def _compare(before: list[str], after: list[str], splits: int) -> Iterator[str]:
    # Of whole files, mostly the middle differs.
    start = _shared_start(before, after)
    end = _shared_start(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    yield from _signed(" ", before[:start])
    count = max(len(old), len(new))
    if count <= _COMPARED_AT_ONCE:
        for tag, a, a_end, b, b_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            yield from _signed(" " if tag == "equal" else "-", old[a:a_end])
            yield from () if tag == "equal" else _signed("+", new[b:b_end])
    elif splits and count <= _COMPARED_AT_ALL and (line := _middle_line(old, new)) is not None:
        a, b = old.index(line), new.index(line)
        yield from _compare(old[:a], new[:b], splits - 1)
        yield from _compare(old[a:], new[b:], splits - 1)
    else:
        yield from (*_signed("-", old), *_signed("+", new))
    yield from _signed(" ", before[len(before) - end :])


def _middle_line(old: list[str], new: list[str]) -> str | None:
    """The middle one of the lines that each text has exactly once."""
    in_old, in_new = Counter(old), Counter(new)
    shared = [line for line in old if in_old[line] == in_new[line] == 1]
    return shared[len(shared) // 2] if shared else None


def _signed(sign: str, lines: list[str]) -> Iterator[str]:
    return (sign + line for line in lines)


def _shared_start(first: list[str], second: list[str]) -> int:
    """How many lines at their starts are the same."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))
