"""The agent's table of the config file."""

import os

from gateway.api import AgentSettings, Launch, LaunchError, PermissionRules


class CodexSettings(AgentSettings):
    #: Let commands run unasked in Codex's read-only sandbox, and ask only before one leaves it.
    sandbox: bool = False


def sandboxed(agent: AgentSettings) -> bool:
    return isinstance(agent, CodexSettings) and agent.sandbox


def check_sandbox(agent: AgentSettings) -> None:
    """Root needs a capability to nest user namespaces, and a confined agent has none."""
    if sandboxed(agent) and agent.confine and agent.permissions != "bypass" and os.getuid() == 0:
        raise LaunchError(
            "as root, a confined Codex cannot build its own sandbox. Remove `sandbox = true`, "
            "or run the gateway as an ordinary user."
        )


def ignored_rules(launch: Launch) -> list[str]:
    """The entries of `allowed_tools` that are about calls which Codex never asks about."""
    return PermissionRules.for_launch(launch).without_effect("edit", "mcp")
