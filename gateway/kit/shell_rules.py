"""The entries of `allowed_tools` that are about shell commands: `Bash` and `Bash(PATTERN)`."""

import re

_SHELL_RULE = re.compile(r"Bash(?:\((.*)\))?", re.DOTALL)
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`\n(]|\$\{")


def covers_command(rule: str, command: str | None) -> bool:
    """Whether a rule allows a line for a shell. None is a command that no pattern can name."""
    return matches(rule, command, _MORE_THAN_ONE_COMMAND)


def matches(rule: str, command: str | None, compound: re.Pattern[str]) -> bool:
    """A wildcard never covers a command in which `compound` is found."""
    if not (match := _SHELL_RULE.fullmatch(rule)):
        return False
    pattern = match[1]
    if pattern in (None, "*", command):
        return True
    if not (command and pattern.endswith((":*", " *"))) or compound.search(command):
        return False
    return f"{command} ".startswith(f"{pattern[:-2]} ")
