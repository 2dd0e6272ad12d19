"""The two private files of variables that lie beside the config.

secrets.env fills in the config's ${NAME}s, and is read again at each reload. service.env stands in
for the shell that a service does not have: it joins the environment, which agents inherit.
"""

import os
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from gateway.config import places
from gateway.config.reading import read_text
from gateway.host.paths import write_private


def read(file: Path) -> dict[str, str]:
    stored = dotenv_values(stream=_stream(file), interpolate=False)
    return {name: value for name, value in stored.items() if value is not None}


def store(file: Path, variables: Mapping[str, str]) -> None:
    """Set these variables, and keep every other line."""
    lines = parse_stream(_stream(file))
    kept = "".join(line.original.string for line in lines if line.key not in variables).rstrip()
    added = [f"{name}={_quoted(value)}" for name, value in variables.items()]
    write_private(file.resolve(), "\n".join([kept, *added]).lstrip() + "\n")


def adopt(config: Path) -> None:
    """Add service.env to this process's environment, where that says nothing else."""
    for name, value in read(places.service_file(config)).items():
        os.environ.setdefault(name, value)


def _stream(file: Path) -> StringIO:
    return StringIO(read_text(file) if file.exists() else "")


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
