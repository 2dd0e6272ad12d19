"""Saying what is wrong with a config file, and where. No value is repeated: it may be secret."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Location = tuple[str | int, ...]

_HEADER = re.compile(r"\s*\[+([^\]]+)\]")
_ASSIGNMENT = re.compile(r"""\s*([\w\-."' ]+?)\s*=""")


@dataclass(frozen=True)
class Origin:
    """The line of another file that sets a variable."""

    file: Path
    line: int
    variable: str


@dataclass(frozen=True)
class Problem:
    at: Location
    text: str
    of_value: bool = True  #: False if the key is what is wrong.
    origin: Origin | None = None


class ConfigError(Exception):
    def __init__(self, path: Path, problems: Sequence[Problem], text: str = "") -> None:
        lines = []
        for problem in problems:
            line = line_of(text, problem.at)
            place = f"{path}, line {line}" if line else str(path)
            key = ".".join(part for part in problem.at if isinstance(part, str))
            if origin := problem.origin:
                key = f"{origin.variable} (used for {key} in {place})"
                place = f"{origin.file}, line {origin.line}"
            lines.append(f"{place}: {key}: {problem.text}" if key else f"{place}: {problem.text}")
        super().__init__("\n".join(lines))


def line_of(text: str, at: Location) -> int | None:
    """The line that sets this key, or else the nearest table around it."""
    best, depth = None, 0
    table: Location = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            here = table = _dotted(header[1])
        elif assignment := _ASSIGNMENT.match(line):
            here = table + _dotted(assignment[1])
        else:
            continue
        shared = min(len(here), len(at))
        if here[:shared] == at[:shared] and shared > depth:
            best, depth = number, shared
    return best


def _dotted(key: str) -> Location:
    return tuple(part.strip(" \t\"'") for part in key.split("."))
