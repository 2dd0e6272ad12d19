"""The agent's table of the config file."""

from gateway.api import AgentSettings, Launch, PermissionRules


class CodexSettings(AgentSettings):
    #: Let commands run unasked in Codex's read-only sandbox, and ask only before one leaves it.
    sandbox: bool = False


def sandboxed(agent: AgentSettings) -> bool:
    return isinstance(agent, CodexSettings) and agent.sandbox


def ignored_rules(launch: Launch) -> list[str]:
    """The entries of `allowed_tools` that are about calls which Codex never asks about."""
    return PermissionRules.for_launch(launch).without_effect("edit", "mcp")
