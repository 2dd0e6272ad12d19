"""Pointing a problem with a ${NAME} at the line that gave NAME its value."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from gateway.config import places, reading
from gateway.config.problems import Location, Origin, Problem


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    name: str | None
    value: str | None


def traced(problem: Problem, path: Path, source: dict[str, Any]) -> Problem:
    """The problem, with where its value came from if that is not the config file."""
    names = reading.names_in(_written_at(source, problem.at)) if problem.of_value else []
    secrets, service = places.secrets_file(path), places.service_file(path)
    for name in names:
        stored = _last_setting(secrets, name)
        if name in os.environ:
            line = _last_setting(service, name)
            if line and line.value == os.environ[name]:
                return replace(problem, origin=Origin(service, line.number, name))
            if stored:
                note = f"the value is that of {name} in the environment, which outranks secrets.env"
                return replace(problem, text=f"{problem.text} ({note})")
        elif stored:
            return replace(problem, origin=Origin(secrets, stored.number, name))
        elif line := _failed_attempt(secrets, name):
            text = "expected NAME=value, with any quotes closed and nothing after them"
            return replace(problem, text=text, origin=Origin(secrets, line.number, name))
    return problem


def _written_at(value: Any, at: Location) -> str:
    """The string at a place in the config. pydantic may add steps below it, such as a type."""
    for step in at:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
    return value if isinstance(value, str) else ""


def _last_setting(file: Path, name: str) -> _Line | None:
    found = [line for line in _lines(file) if line.name == name and line.value is not None]
    return found[-1] if found else None


def _failed_attempt(file: Path, name: str) -> _Line | None:
    unparsed = (line for line in _lines(file) if line.value is None)
    return next((line for line in unparsed if name in line.text.partition("#")[0]), None)


def _lines(file: Path) -> Iterator[_Line]:
    for binding in parse_stream(StringIO(reading.read_text(file) if file.exists() else "")):
        text = binding.original.string  # It begins with any blank lines above it.
        number = binding.original.line + text.removesuffix(text.lstrip()).count("\n")
        yield _Line(number, text, binding.key, binding.value)
