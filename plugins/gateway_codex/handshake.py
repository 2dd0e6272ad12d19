"""The first lines to a new process. They go out together, so no snapshot holds the token."""

from gateway.api import MCP_SERVER, Launch, Write, jsonrpc
from gateway_codex.wire import Json

#: The request for an administrator's policy, which may forbid `bypass`.
POLICY = "configRequirements/read"
#: A call to one of the gateway's tools may wait for a person.
_TOOL_TIMEOUT = 7 * 86400
#: How long a turn waits for MCP servers to start. Codex would go on without them after a second.
_STARTUP_GRACE_MS = 30_000
_UNUSED_NOTIFICATIONS = ["turn/diff/updated", "thread/started", "item/fileChange/outputDelta"]


def lines(launch: Launch) -> list[Write]:
    """The last line is the request that opens the conversation."""
    client = {"name": "coding_agent_gateway", "version": "1"}
    # Plan mode, instructions that can change and ending a command are all called experimental.
    capabilities = {"experimentalApi": True, "optOutNotificationMethods": _UNUSED_NOTIFICATIONS}
    folder = str(launch.agent.workspace)
    method = "start" if not launch.resume_id else "fork" if launch.fork else "resume"
    bypass = launch.agent.permissions == "bypass"
    return [
        jsonrpc.request("initialize", clientInfo=client, capabilities=capabilities),
        jsonrpc.notify("initialized"),
        jsonrpc.request("config/read", cwd=folder),
        *([jsonrpc.request(POLICY)] if bypass else []),
        jsonrpc.request("model/list"),
        jsonrpc.request("skills/list", cwds=[folder]),
        jsonrpc.request(
            f"thread/{method}",
            threadId=launch.resume_id,
            excludeTurns=True if launch.resume_id else None,
            cwd=folder,
            # Each turn brings its own policy. A looser one here would have Codex record the
            # folder as trusted, in the user's config file.
            sandbox="read-only",
            approvalPolicy="untrusted",
            approvalsReviewer="user",
            config=_tools(launch) | _features(launch),
        ),
    ]


def _features(launch: Launch) -> Json:
    """Codex would not ask about what it types into a terminal. Other commands have no stdin."""
    return {} if launch.agent.permissions == "bypass" else {"features.unified_exec_tty": False}


def _tools(launch: Launch) -> Json:
    if not launch.tools_url:
        return {}
    server = {
        "url": launch.tools_url,
        "http_headers": {"Authorization": f"Bearer {launch.tools_token}"},
        "default_tools_approval_mode": "approve",  # The gateway asks by itself where it has to.
        "tool_timeout_sec": _TOOL_TIMEOUT,
        "startup_timeout_sec": _TOOL_TIMEOUT,  # On another machine, the gateway may be away.
    }
    # Were our server `required`, a restart of the gateway could keep the conversation from opening.
    return {f"mcp_servers.{MCP_SERVER}": server, "mcp_optional_startup_grace_ms": _STARTUP_GRACE_MS}
