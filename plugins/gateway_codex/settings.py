"""The agent's table of the config file."""

from gateway.api import AgentSettings, Executable, Launch, LaunchError, PermissionRules


class CodexSettings(AgentSettings):
    #: Let commands run unasked in Codex's read-only sandbox, and ask only before one leaves it.
    sandbox: bool = False


def sandboxed(agent: AgentSettings) -> bool:
    return isinstance(agent, CodexSettings) and agent.sandbox


async def check_sandbox(launch: Launch) -> None:
    """Root needs a capability to nest user namespaces, and a confined agent has none."""
    agent = launch.agent
    nests = sandboxed(agent) and agent.confine and agent.permissions != "bypass"
    if nests and (await Executable.probe(launch, ["id", "-u"])).stdout.strip() == "0":
        raise LaunchError(
            "as root, a confined Codex cannot build its own sandbox. Remove `sandbox = true`, "
            "or run the gateway as an ordinary user."
        )


def ignored_rules(launch: Launch) -> list[str]:
    """The entries of `allowed_tools` that are about calls which Codex never asks about."""
    return PermissionRules.for_launch(launch).without_effect("edit", "mcp")
