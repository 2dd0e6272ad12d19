"""From a file as people really save it to plain data."""

import codecs
import os
import re
import tomllib
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from gateway.config import places
from gateway.config.problems import ConfigError, Location, Problem

_LARGEST = 2**20
_VARIABLE = re.compile(r"\$(\$)?\{(\w+)\}")
_POSITION = re.compile(r" \(at line (\d+), column \d+\)")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise ConfigError(path, [Problem((), "the file is larger than 1 MiB")])
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise ConfigError(path, [Problem((), f"cannot be read: {error.strerror}")]) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(path, [Problem((), f"line {line} is not UTF-8 text")]) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError(path, [Problem((), "the file is nested too deeply")]) from None
    except tomllib.TOMLDecodeError as error:
        reason = f"not valid TOML: {error}"
        if position := _POSITION.search(reason):
            line = text.split("\n")[int(position[1]) - 1]
            if re.search("[“”‘’]", line):
                reason += "; use straight quotes, not curly ones"
            elif "\N{NO-BREAK SPACE}" in line:
                reason += "; the line holds a no-break space"
        elif "end of document" in reason:
            reason += f", which is line {len(text.rstrip().splitlines())}"
        raise ConfigError(path, [Problem((), reason)]) from None


def variables(path: Path) -> dict[str, str]:
    """The environment, over the secrets file beside the config."""
    return read_variables(places.secrets_file(path)) | dict(os.environ)


def read_variables(file: Path) -> dict[str, str]:
    """Those that a file of NAME=value lines sets. A file that is not there sets none."""
    if not file.exists():
        return {}
    from dotenv import dotenv_values  # Slow to import, and every command comes this way.

    stored = dotenv_values(stream=StringIO(read_text(file)), interpolate=False)
    return {name: value for name, value in stored.items() if value is not None}


def names_in(value: str) -> list[str]:
    """The NAME of each ${NAME}."""
    return [name for escaped, name in _VARIABLE.findall(value) if not escaped]


def expand(value: Any, at: Location, known: Mapping[str, str], unset: list[Problem]) -> Any:
    """Fill in each ${VARIABLE}, and drop blank values so that their defaults apply."""

    def substitute(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in known:
            unset.append(
                Problem(at, f"{match[2]} is set neither in the environment nor in secrets.env")
            )
        return known.get(match[2], match[0])

    if isinstance(value, str):
        text = _VARIABLE.sub(substitute, value)
        return text if "env" in at[2:3] else text.strip()
    if isinstance(value, list):
        return [expand(item, (*at, n), known, unset) for n, item in enumerate(value)]
    if isinstance(value, dict):
        table = {key: expand(item, (*at, key), known, unset) for key, item in value.items()}
        return {key: item for key, item in table.items() if item != "" or at[2:] == ("env",)}
    return value
