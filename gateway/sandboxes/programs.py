"""The files that a sandbox must read to run the gateway's code and the agent's program."""

import importlib.util
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from gateway.sandboxes.paths import Resolver, UntrustedLink


@cache
def gateway_code() -> list[Path]:
    """Python, the gateway and its plugins. An editable installation has them in several places."""
    plugins = (entry.module.partition(".")[0] for entry in entry_points(group="gateway"))
    found = [sys.executable, sys.prefix, sys.base_prefix]
    for package in ("gateway", "psutil", *plugins):
        if spec := importlib.util.find_spec(package):
            found += spec.submodule_search_locations or filter(None, [spec.origin])
    return list(map(Path, found))


def files_of(programs: Iterable[str], search: str, resolver: Resolver) -> Iterator[Path]:
    """The real path of each program that is found, and of its interpreter."""
    for program in programs:
        with suppress(UntrustedLink):  # Such a program is among the agent's own files, or none.
            if file := _find(program, search, resolver):
                yield _with_its_packages(file)
                if interpreter := not resolver.is_writable(file) and _interpreter(file):
                    yield from filter(None, [_find(interpreter, search, resolver)])


def _find(program: str, search: str, resolver: Resolver) -> Path | None:
    found = shutil.which(program, path=search)
    return resolver.real(Path(found)) if found and found.startswith("/") else None


def _with_its_packages(file: Path) -> Path:
    """A program from npm loads the packages beside it."""
    return next((each for each in file.parents[::-1] if each.name == "node_modules"), file)


def _interpreter(script: Path) -> str | None:
    with script.open("rb") as file:
        line = file.readline(256).decode(errors="replace")
    words = line[2:].split() if line.startswith("#!") else []
    return next((word for word in words if Path(word).name != "env" and word[0] != "-"), None)
