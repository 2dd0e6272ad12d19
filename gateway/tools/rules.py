"""Whether `allowed_tools` already covers a call to one of the gateway's tools."""

import re
from collections.abc import Iterable

SERVER = "mcp__gateway"
_SHELL_RULE = re.compile(r"Bash(?:\((.*)\))?", re.DOTALL)
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`\n]|\$\(")


def covers(rules: Iterable[str], tool: str, command: str | None) -> bool:
    named = (SERVER, f"{SERVER}__*", f"{SERVER}__{tool}", session_rule(tool, command))
    return any(rule in named or (command and _covers_command(rule, command)) for rule in rules)


def session_rule(tool: str, command: str | None) -> str:
    """What "Allow for session" grants: this very command, or else the whole tool."""
    return f"{SERVER}__{tool}({command})" if command else f"{SERVER}__{tool}"


def _covers_command(rule: str, command: str) -> bool:
    if not (match := _SHELL_RULE.fullmatch(rule)):
        return False
    pattern = match[1]
    if pattern in (None, "*", command):
        return True
    if not pattern.endswith((":*", " *")) or _MORE_THAN_ONE_COMMAND.search(command):
        return False
    return f"{command} ".startswith(f"{pattern[:-2]} ")
