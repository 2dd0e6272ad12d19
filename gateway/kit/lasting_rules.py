"""What "Always allow" saves for a shell command, whichever agent asks.

A line that only tests, builds, checks or commits gets a rule for how each command starts, since
the arguments differ next time. Any other line gets a rule for itself alone: parts of two such
lines, like `cd /` and `rm -r build`, must never add up to a third.
"""

import re
from pathlib import PurePath

from gateway.contract.agent_events import LastingRule
from gateway.kit import plain_reads, shell_lines

_MAX_SHOWN = 200
_MAX_COMMANDS = 5

_PLAIN = re.compile(r"[\w@+=:./-]+", re.ASCII)
_ASSIGNMENT = re.compile(r"\w+=.*")
_OPTION = re.compile(r"^(?:[\w.-]+=|-[A-Za-z]+)")
_INTERPRETER = re.compile(r"(?:ba|z)?sh|python[\d.]*|node|ruby|php")

#: Programs that test or check a project, whatever their arguments.
_CHECKERS = {
    *("pytest", "unittest", "tox", "nox", "mypy", "pyright", "flake8", "pylint", "black", "isort"),
    *("jest", "vitest", "mocha", "tsc", "eslint", "prettier"),
    *("rspec", "rubocop", "phpunit", "ctest", "gofmt", "golangci-lint", "shellcheck"),
}
#: Programs whose next word says what they are to do.
_BUILD_TOOLS = {
    *("npm", "pnpm", "yarn", "bun", "deno", "playwright", "ruff", "cargo", "go", "dotnet"),
    *("make", "just", "rake", "mix", "mvn", "mvnw", "gradle", "gradlew", "swift", "flutter"),
}
_TASK = re.compile(r"(?:tests?|build|check|lint|fmt|format|vet|clippy|typecheck)(?:[:_-][\w:-]+)?")
_FILTERS = {"cat", "cut", "echo", "grep", "head", "sed", "sort", "tail", "true", "uniq", "wc"}
_GIT_TASKS = {"add", "commit", "diff", "log", "show", "status"}


def for_command(line: str, workspace: str, folder: str = ".") -> tuple[LastingRule, ...]:
    """The rules that together cover a line for a shell, which is to run in `folder`."""
    line, where = line.strip(), PurePath(workspace, folder)
    if _is_inside(where, workspace) and (starts := _starts(line, workspace)):
        return tuple(
            LastingRule(f"start:{start}", f"commands that start with “{start}”") for start in starts
        )
    # A person must be able to read all of a rule, on the card and in the list.
    if where == PurePath(workspace) and 0 < len(line) <= _MAX_SHOWN and line.isprintable():
        return (LastingRule(f"command:{line}", f"exactly the command “{line}”"),)
    return ()


def _starts(line: str, workspace: str) -> list[str]:
    """How each command of the line starts. Nothing, unless all of them are routine."""
    starts = []
    for words in shell_lines.commands(line, here_texts=True):
        start = words[: _routine_length(words)]
        if any(isinstance(word, shell_lines.HereText) for word in start or words):
            return []  # A here-document may only be an argument of a routine command.
        if _enters_workspace(words, workspace) or _touches_no_file(words):
            continue
        if not (start and all(map(_PLAIN.fullmatch, start))):
            return []
        if any(_leaves_workspace(word, workspace) for word in words[len(start) :]):
            return []
        starts.append(" ".join(start))
    starts = list(dict.fromkeys(starts))
    return starts if len(starts) <= _MAX_COMMANDS and len("".join(starts)) <= _MAX_SHOWN else []


def _routine_length(words: list[str]) -> int:
    """How many words it takes to say that a command is routine; 0 if it is not."""

    def behind(count: int) -> int:
        length = _routine_length(words[count:]) if count < len(words) <= 100 else 0
        return length and count + length

    if _ASSIGNMENT.fullmatch(words[0]):
        return behind(1)
    program = words[0].rpartition("/")[2]
    match [program, *words[1:]]:
        case _ if program in _CHECKERS:
            return 1
        case ["git", task, *rest] if task in _GIT_TASKS:
            return 0 if any(word.startswith("--output") for word in rest) else 2
        case [_, task, *_] if program in _BUILD_TOOLS and _TASK.fullmatch(task):
            return 2
        case ["npm" | "pnpm" | "yarn" | "bun", "run", task, *_] if _TASK.fullmatch(task):
            return 3
        case ["npx" | "bunx" | "uvx", *_]:
            return behind(1)
        case ["uv" | "poetry" | "pdm" | "pipenv", "run", *_] | ["bundle" | "pnpm", "exec", *_]:
            return behind(2)
        case [_, "-m", *_] if _INTERPRETER.fullmatch(program):
            return behind(2)
        case [_, script, task, *_] if _INTERPRETER.fullmatch(program) and _TASK.fullmatch(task):
            return 0 if script.startswith("-") else 3
    return 0


def _touches_no_file(words: list[str]) -> bool:
    """Such as `tail -5` or `grep FAILED`, which trim what is piped into them."""
    # A grep that names no file counts as naming the folder, which it reads only with `-r`.
    return words[0] in _FILTERS and plain_reads.paths_read_by([words]) in ([], ["."])


def _enters_workspace(words: list[str], workspace: str) -> bool:
    match words:
        case ["cd", folder] if not folder.startswith("-") and shell_lines.STAR not in folder:
            return _is_inside(PurePath(workspace, folder), workspace)
    return False


def _leaves_workspace(argument: str, workspace: str) -> bool:
    """Whether an argument, or the value in it, would be a path to somewhere else."""
    return not _is_inside(PurePath(workspace, _OPTION.sub("", argument)), workspace)


def _is_inside(folder: PurePath, workspace: str) -> bool:
    return folder.is_relative_to(workspace) and ".." not in folder.parts
