"""A file's hunks as numbered lines, with their tokens and the part of each that has changed."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise, takewhile
from pathlib import Path, PurePath

from gateway.api import Workspace
from gateway.builtin.commands.diff.files import FileDiff, readable

Token = tuple[int, int, str]  #: Its start, its end and its class.

LEXING_TIMEOUT = 10.0
_LEXING = Path(__file__).with_name("lexing.py")
_MAX_WIDTH = 2000
_WORDS = re.compile(r"\w+|\W")
_HEADING = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)")


@dataclass(slots=True)
class Line:
    sign: str  #: "+", "-", " ", or a backslash for git's remark on the line before.
    old: int  #: Its number in the old version, or else that of the next line there.
    new: int
    text: str
    tokens: list[Token] = field(default_factory=list)
    changed: tuple[int, int] = (0, 0)

    @property
    def number(self) -> int:
        return self.old if self.sign == "-" else self.new

    def spans(self, start: int, end: int) -> Iterator[tuple[str, str]]:
        """A stretch of the line, as texts with their tokens' classes. Plain text has none."""
        for first, last, name in self.tokens:
            if (first := max(first, start)) < (last := min(last, end)):
                if start < first:
                    yield self.text[start:first], ""
                yield self.text[first:last], name
                start = last
        if start < end:
            yield self.text[start:end], ""


@dataclass(slots=True)
class Hunk:
    context: str  #: The function or the like in which it is.
    lines: list[Line] = field(default_factory=list)


async def coloured_hunks(files: Sequence[FileDiff], machine: Workspace) -> list[list[Hunk]]:
    """Each file's hunks. What is not lexed in time on the gateway's `machine` has no tokens."""
    parsed = await asyncio.to_thread(lambda: [_parse(file.hunks) for file in files])
    sides = [
        (readable(PurePath(file.path).name), side)
        for file, hunks in zip(files, parsed, strict=True)
        for hunk in hunks
        for side in _sides(hunk)
    ]
    texts = [(name, "\n".join(line.text for line in side)) for name, side in sides]
    argv, stdin = [machine.python, "-P", str(_LEXING)], json.dumps(texts).encode()
    done = await machine.run(argv, stdin=stdin, timeout=LEXING_TIMEOUT)

    def colour() -> None:
        for (_, side), tokens in zip(sides, done.stdout.split("\n")[:-1], strict=False):
            _share_out(json.loads(tokens), side)

    await asyncio.to_thread(colour)
    return parsed


def _parse(text: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    old = new = 0
    for line in text.split("\n") if text else ():
        if heading := _HEADING.match(line):
            old, new = int(heading[1]), int(heading[2])
            hunks.append(Hunk(heading[3]))
            continue
        sign, content = line[:1], line[1:]
        if (more := len(content) - _MAX_WIDTH) > 0:
            content = f"{content[:_MAX_WIDTH]}… and {more:,} more characters"
        hunks[-1].lines.append(Line(sign, old, new, content))
        old, new = old + (sign in "- "), new + (sign in "+ ")
    for hunk in hunks:
        _mark_changes(hunk.lines)
    return hunks


def _mark_changes(lines: Sequence[Line]) -> None:
    """Where lines are replaced one for one, and are mostly the same, note what differs."""
    runs = [list(run) for _, run in groupby(lines, lambda line: line.sign)]
    for removed, added in pairwise(runs):
        if (removed[0].sign, added[0].sign, len(removed)) != ("-", "+", len(added)):
            continue
        for old, new in zip(removed, added, strict=True):
            before, after = _WORDS.findall(old.text), _WORDS.findall(new.text)
            head = _shared_start(before, after)
            tail = _shared_start(before[len(head) :][::-1], after[len(head) :][::-1])
            start, end = len("".join(head)), len("".join(tail))
            if 2 * (start + end) >= min(len(old.text), len(new.text)) > 0:
                for line in (old, new):
                    line.changed = start, len(line.text) - end


def _shared_start(first: list[str], second: list[str]) -> list[str]:
    pairs = zip(first, second, strict=False)
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _sides(hunk: Hunk) -> Iterator[list[Line]]:
    """The hunk as it was and as it is, since only each by itself is valid code."""
    for sign in "-+":
        if any(line.sign == sign for line in hunk.lines):
            yield [line for line in hunk.lines if line.sign in (sign, " ")]


def _share_out(tokens: Iterable[Token], lines: Sequence[Line]) -> None:
    """Give each line its part of the tokens of the lines' joined text."""
    due, offset = deque(tokens), 0
    for line in lines:
        line.tokens, width = [], len(line.text)
        while due and due[0][0] < offset + width:
            start, end, name = due[0]
            line.tokens.append((max(start - offset, 0), min(end - offset, width), name))
            if end > offset + width + 1:
                break
            due.popleft()
        offset += width + 1
