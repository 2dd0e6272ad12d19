"""Which lines for a shell do nothing but read files, and which files those are.

Only what `shell_lines` can split is taken, and only the programs and options listed here. Whatever
else a line holds, it is not a plain read.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gateway.kit import shell_lines
from gateway.kit.shell_lines import STAR

#: Ends a pattern that stands for the content of every file below a folder.
BELOW = "/**"

_SED_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]+/)"
_SED_PRINT = rf"{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?p"
_SED_SCRIPT = re.compile(rf"{_SED_PRINT}(?:; ?{_SED_PRINT})*")
#: Of `printf`'s conversions, some set variables or compute.
_PRINTF_FORMAT = re.compile(r"(?:[^%\\]|%s|\\[nt])*")
_FIND_WORDS = {"(", ")", "!", "-a", "-and", "-o", "-or", "-not", "-empty", "-print", "-prune"}
_FIND_TESTS = {"-name", "-iname", "-path", "-ipath", "-type", "-size", "-maxdepth", "-mindepth"}


class _NotPlain(Exception):
    pass


@dataclass(frozen=True)
class _Arguments:
    options: set[str]
    operands: list[str]
    #: What follows the first operand. Outside GNU's programs all of that names files.
    trailing: list[str]


def paths_read(line: str) -> list[str] | None:
    """All that a line reads, in the patterns of `Asked.reads`. None if it may do more."""
    return paths_read_by(shell_lines.commands(line))


def paths_read_by(commands: list[list[str]]) -> list[str] | None:
    """`paths_read`, for a line that has been split."""
    try:
        if not commands or any(program not in _READERS for program, *_ in commands):
            return None
        return [path for program, *words in commands for path in _READERS[program](words)]
    except _NotPlain:
        return None


def _parse(words: list[str], flags: str, valued: str = "") -> _Arguments:
    """`flags` and `valued` list the options: a word of letters for the short, then the long ones.

    `getopt` will not do: it would take rg's `--pre` as short for a harmless `--pretty`.
    """
    plain, with_value = _option_names(flags), _option_names(valued)
    parsed, rest = _Arguments(set(), [], []), list(words)
    while rest:
        word = rest.pop(0)
        if word == "-" or not word.startswith("-") or "--" in parsed.options:
            if not parsed.operands:
                parsed.trailing.extend(rest)
            parsed.operands.append(word)
            continue
        long, equals, _ = word.partition("=")
        names = [long] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        for number, name in enumerate(names, 1):
            parsed.options.add(name)
            if name in with_value:
                attached = bool(equals) if word.startswith("--") else number < len(names)
                _require(attached or (bool(rest) and STAR not in rest.pop(0)))
                break
            _require(name in plain or word in plain or word == "--")
        _require(STAR not in word or (word.startswith("--") and STAR not in long))
    return parsed


def _option_names(listing: str) -> set[str]:
    short, *long = listing.split(" ")
    return {*(f"-{letter}" for letter in short), *long}


def _patterns(paths: list[str], ending: str = "") -> Iterator[str]:
    for path in paths:
        # Shells differ on `**` and on `.*`. A backslash may be left over from an agent's quoting.
        pattern = path.replace(STAR, "*")
        _require(not re.search(r"\*\*|(^|/)\.[^/]*\*|\\", pattern))
        yield (pattern or ".") + ending


def _files(flags: str, valued: str = "") -> Callable[[list[str]], Iterator[str]]:
    """A program whose operands are the files that it reads, or the folders that it lists."""

    def read(words: list[str]) -> Iterator[str]:
        given = _parse(words, flags, valued)
        return _patterns([*given.operands, *given.trailing])

    return read


def _filter(flags: str) -> Callable[[list[str]], Iterator[str]]:
    """A program that is taken only with no operand, since it would write to one."""

    def read(words: list[str]) -> Iterator[str]:
        _require(not _parse(words, flags).operands)
        return iter(())

    return read


def _no_files(words: list[str]) -> Iterator[str]:
    _require(not any(STAR in word for word in words))
    return iter(())


def _printf(words: list[str]) -> Iterator[str]:
    words = words[1:] if words[:1] == ["--"] else words
    _require(bool(words and _PRINTF_FORMAT.fullmatch(words[0]) and not re.match(r"-\w", words[0])))
    return _no_files(words)


def _sed(words: list[str]) -> Iterator[str]:
    _require(len(words) > 1 and words[0] == "-n" and bool(_SED_SCRIPT.fullmatch(words[1])))
    _require(STAR not in words[1])
    return _files("")(words[2:])


def _find(words: list[str]) -> Iterator[str]:
    start = next((n for n, word in enumerate(words) if word[:1] in "-(!"), len(words))
    tests = iter(words[start:])
    for word in tests:
        _require(word in _FIND_WORDS or (word in _FIND_TESTS and STAR not in next(tests, STAR)))
    return _patterns(words[:start])


def _grep(words: list[str]) -> Iterator[str]:
    given = _parse(
        words,
        "EFHILPachilnoqrsvwx --color=never --count --extended-regexp --files-with-matches"
        " --fixed-strings --ignore-case --invert-match --line-number --recursive",
        "ABCem --exclude --exclude-dir --include --max-count",
    )
    ending = BELOW if given.options & {"-r", "--recursive"} else ""
    yield from _searched(given, ending)
    yield from _patterns(given.trailing, ending)


def _ripgrep(words: list[str]) -> Iterator[str]:
    given = _parse(
        words,
        "FHINPSUchilnoqsuvwx --case-sensitive --count --files --files-with-matches --fixed-strings"
        " --heading --hidden --ignore-case --invert-match --line-number --multiline --no-heading"
        " --no-ignore --no-messages --only-matching --pcre2 --smart-case --word-regexp",
        "ABCMTegmt --color --context --glob --iglob --max-columns --max-count --max-depth --sort"
        " --type --type-not",
    )
    return _patterns(given.operands) if "--files" in given.options else _searched(given, BELOW)


def _searched(given: _Arguments, ending: str) -> Iterator[str]:
    paths = given.operands
    if "-e" not in given.options:
        _require(bool(paths) and STAR not in paths[0])
        paths = paths[1:]
    return _patterns(paths or ["."], ending)


def _require(condition: bool) -> None:
    if not condition:
        raise _NotPlain


#: Not git, whose config and attributes can have any of its commands run a program.
_READERS: dict[str, Callable[[list[str]], Iterator[str]]] = {
    "cat": _files("AETbenstv"),
    "cut": _files("s", "bcdf"),
    "echo": _no_files,
    "find": _find,
    "grep": _grep,
    "head": _files("0123456789q", "cn"),
    "ls": _files("1AFRSadhilnprst --color=never"),
    "nl": _files("", "bnsvw"),
    "printf": _printf,
    "pwd": _filter("LP"),
    "rg": _ripgrep,
    "sed": _sed,
    "sort": _files("Vfhnru", "kt"),
    "tail": _files("0123456789q", "cn"),
    "tr": _no_files,
    "true": _no_files,
    "uniq": _filter("cdiu"),
    "wc": _files("clmw"),
}
PROGRAMS = tuple(_READERS)
