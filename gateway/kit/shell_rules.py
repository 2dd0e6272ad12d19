"""The entries of `allowed_tools` that are about shell commands: `Bash` and `Bash(PATTERN)`."""

import re

_SHELL_RULE = re.compile(r"Bash(?:\((.*)\))?", re.DOTALL)
_WILDCARDS = (":*", " *")
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`\n(]|\$\{")


def covers_command(rule: str, command: str | None) -> bool:
    """Whether a rule allows a line for a shell. None is a command that no pattern can name.

    A pattern that ends in a wildcard covers one command, with no pipe, redirection or substitution.
    """
    if not (match := _SHELL_RULE.fullmatch(rule)):
        return False
    pattern = match[1]
    if pattern in (None, "*", command):
        return True
    if not (command and pattern.endswith(_WILDCARDS)) or _MORE_THAN_ONE_COMMAND.search(command):
        return False
    return f"{command} ".startswith(f"{pattern[:-2]} ")


def is_shell_rule(rule: str) -> bool:
    return bool(_SHELL_RULE.fullmatch(rule))


def exact_rule(command: str) -> str | None:
    """The rule for this command alone. A command that ends like a wildcard has none."""
    return None if command == "*" or command.endswith(_WILDCARDS) else f"Bash({command})"
