"""The two private files of variables that lie beside the config.

secrets.env fills in the config's ${NAME}s, and is read again at each reload. service.env stands in
for the shell that a service does not have: it joins the environment, which agents inherit.
"""

import os
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from gateway.config import places
from gateway.config.reading import read_text, read_variables
from gateway.host.paths import write_private


def store(file: Path, variables: Mapping[str, str]) -> None:
    """Set these variables, and keep every other line."""
    from dotenv.parser import parse_stream  # Slow to import, and every command needs `adopt`.

    lines = parse_stream(StringIO(read_text(file) if file.exists() else ""))
    kept = "".join(line.original.string for line in lines if line.key not in variables).rstrip()
    added = [f"{name}={_quoted(value)}" for name, value in variables.items()]
    write_private(file.resolve(), "\n".join([kept, *added]).lstrip() + "\n")


def adopt(config: Path) -> None:
    """Add service.env to this process's environment, where that says nothing else."""
    for name, value in read_variables(places.service_file(config)).items():
        os.environ.setdefault(name, value)


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
