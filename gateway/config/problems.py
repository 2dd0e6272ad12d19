"""Saying what is wrong with a config file, and where. No value is repeated: it may be secret."""

import re
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gateway.base.wording import unknown_name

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


def explain(error: ValidationError, model: type[BaseModel], at: Location) -> list[Problem]:
    problems = []
    for found in error.errors(include_input=False, include_url=False):
        where = found["loc"]
        match found["type"]:
            case "extra_forbidden":
                text = unknown_name("key", str(where[-1]), _keys_at(model, where[:-1]))
            case "missing":
                text = "this key is required, and is missing or blank"
            case "tuple_type" | "list_type":
                text = "expected a list in square brackets"
            case "dict_type" | "model_type":
                text = "expected a table"
            case "path_type":
                text = "expected a path in quotes"
            case _:
                text = (
                    found["msg"]
                    .removeprefix("Value error, ")
                    .replace("Input should be", "expected")
                )
        problems.append(Problem((*at, *where), text, found["type"] != "extra_forbidden"))
    return problems


def _keys_at(annotation: object, where: Location) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        if not where:
            return list(fields)
        field = fields.get(str(where[0]))
        return _keys_at(field.annotation, where[1:]) if field else []
    below = where[1:] if typing.get_origin(annotation) in (dict, list, tuple) else where
    return [key for inner in typing.get_args(annotation) for key in _keys_at(inner, below)]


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
