"""The agent's table of the config file."""

from gateway.api import AgentSettings


class CodexSettings(AgentSettings):
    #: Let commands run unasked in Codex's read-only sandbox, and ask only before one leaves it.
    sandbox: bool = False


def sandboxed(agent: AgentSettings) -> bool:
    return isinstance(agent, CodexSettings) and agent.sandbox
