"""The arguments that take away Codex's own tools, and the user's MCP servers, plugins and hooks.

No setting removes `apply_patch`. It fails in a turn that has no environment: see `Thread.send`.
"""

import json
from collections.abc import Sequence

from gateway.api import MCP_SERVER, Executable, Launch, LaunchError

_FEATURES = (
    *("shell_tool", "unified_exec", "view_image", "request_permissions_tool", "deferred_executor"),
    *("browser_use", "computer_use", "image_generation", "standalone_web_search"),
    *("apps", "plugins", "tool_suggest", "hooks", "memories", "goals", "sleep_tool"),
    *("multi_agent", "multi_agent_v2", "code_mode", "context_management", "token_budget"),
)
_SETTINGS = (
    *(f"features.{feature}=false" for feature in _FEATURES),
    "agents.enabled=false",
    "cloud.skills.enabled=false",
    "skills.include_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    'web_search="disabled"',
)


async def switched_off(launch: Launch, codex: Sequence[str]) -> list[str]:
    """What to add to the words `codex`. MCP servers can be switched off only one by one."""
    arguments = [f"--config={setting}" for setting in _SETTINGS]
    names = await _servers(launch, [*codex, *arguments])
    tables = (f"{json.dumps(name)}={{enabled=false}}" for name in names if name != MCP_SERVER)
    return [*arguments, f"--config=mcp_servers={{{','.join(tables)}}}"]


async def _servers(launch: Launch, codex: Sequence[str]) -> list[str]:
    listed = await Executable.probe(launch, [*codex, "mcp", "list", "--json"])
    try:
        return [server["name"] for server in json.loads(listed.stdout)]
    except (ValueError, LookupError, TypeError):
        raise LaunchError(
            "Codex did not list its MCP servers, which have to be switched off for this session. "
            "Run `codex mcp list` to see why."
        ) from None
