"""Whether `allowed_tools` already covers a call to one of the gateway's tools."""

from collections.abc import Iterable

from gateway.base import digests
from gateway.base.markdown import shorten
from gateway.contract.agent_events import LastingRule
from gateway.contract.extension import Approval
from gateway.kit.permissions import MCP_SERVER, covers_mcp_tool, mcp_rule
from gateway.kit.shell_rules import covers_command


def covers(rules: Iterable[str], tool: str, approval: Approval) -> bool:
    granted, command = session_rule(tool, approval), approval.command
    return any(
        rule == granted
        or covers_mcp_tool(rule, MCP_SERVER, tool)
        or (command and covers_command(rule, command))
        for rule in rules
    )


def session_rule(tool: str, approval: Approval) -> str:
    """What "Allow for session" grants. Agents get these rules too, so it is spelt as a name."""
    if not (approval.command or approval.scope):
        return mcp_rule(MCP_SERVER, tool)
    digest = digests.digest(repr((approval.command, approval.scope)), 24)
    return f"{mcp_rule(MCP_SERVER, tool)}__{digest}"


def lasting(tool: str, approval: Approval) -> tuple[LastingRule]:
    """What "Always allow" saves: as much as `session_rule`, in words that need no card."""
    if approval.command:
        words = f"the {tool} tool running exactly “{shorten(approval.command, 200)}”"
    else:
        words = approval.scope or f"any use of {tool}"
    return (LastingRule(session_rule(tool, approval), words),)
