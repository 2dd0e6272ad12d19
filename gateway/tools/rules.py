"""Whether `allowed_tools` already covers a call to one of the gateway's tools."""

import hashlib
import re
from collections.abc import Iterable

from gateway.contract.extension import Approval
from gateway.kit import shell_rules

SERVER = "mcp__gateway"
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`\n]|\$\(")


def covers(rules: Iterable[str], tool: str, approval: Approval) -> bool:
    named = (SERVER, f"{SERVER}__*", f"{SERVER}__{tool}", session_rule(tool, approval))
    command = approval.command
    return any(
        rule in named or (command and shell_rules.matches(rule, command, _MORE_THAN_ONE_COMMAND))
        for rule in rules
    )


def session_rule(tool: str, approval: Approval) -> str:
    """What "Allow for session" grants. Agents get these rules too, so it is spelt as a name."""
    if not (approval.command or approval.scope):
        return f"{SERVER}__{tool}"
    digest = hashlib.sha256(repr((approval.command, approval.scope)).encode()).hexdigest()[:24]
    return f"{SERVER}__{tool}__{digest}"
