"""Claude Code's arguments. Every value is joined to its flag, so none can be taken for a flag."""

import asyncio
import json
from collections.abc import Iterator

from gateway.api import MCP_SERVER, Invocation, Launch
from gateway_claude import file_rules
from gateway_claude.installation import CLAUDE, environment
from gateway_claude.wire import MODES

_PROTOCOL = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--include-hook-events",  # Nothing else gives the reason of a hook that ends a turn.
    "--permission-prompt-tool=stdio",
    # By default a resumed conversation keeps the instructions that it began with.
    "--system-prompt-snapshot=off",
)
# Without alwaysLoad, the model has to search for the gateway's tools before it can call one.
_MCP_CONFIG = {"mcpServers": {MCP_SERVER: {"type": "sdk", "name": MCP_SERVER, "alwaysLoad": True}}}
_NO_OWN_TOOLS = ("--tools=", "--strict-mcp-config", "--disable-slash-commands")


async def headless(launch: Launch) -> Invocation:
    """Claude Code speaking JSON lines."""
    claude, rules = await asyncio.gather(CLAUDE.find(launch), file_rules.for_launch(launch))
    argv = [
        *claude,
        *_PROTOCOL,
        f"--mcp-config={json.dumps(_MCP_CONFIG)}",
        f"--allowedTools=mcp__{MCP_SERVER}",
        *_session(launch, rules),
    ]
    if launch.agent.instructions:
        argv.append(f"--append-system-prompt={launch.agent.instructions}")
    return Invocation(argv, {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1", **environment(launch)})


async def interactive(launch: Launch) -> Invocation:
    """Claude Code's own terminal UI, on the same conversation and under the same rules."""
    claude, rules = await asyncio.gather(CLAUDE.find(launch), file_rules.for_launch(launch))
    return Invocation([*claude, *_session(launch, rules)], environment(launch))


def _session(launch: Launch, rules: dict[str, list[str]]) -> Iterator[str]:
    agent = launch.agent
    yield f"--permission-mode={MODES[agent.permissions]}"
    # By default the check of "auto" replaces approvals in "plan" too, which anybody may choose.
    settings: dict[str, object] = {"permissions": rules, "useAutoModeDuringPlan": False}
    if launch.before_tool:  # Unlike a hook that calls back, a command needs no running gateway.
        hook = {"type": "command", "command": launch.before_tool}
        settings["hooks"] = {"PreToolUse": [{"hooks": [hook]}]}
    if not launch.own_tools:
        settings["disableAllHooks"] = True  # Those of the user's plugins too.
        yield from _NO_OWN_TOOLS
    yield f"--settings={json.dumps(settings)}"
    # The operator's rules stay out of --settings, where a mistake could void the deny rules.
    yield from (f"--allowedTools={rule}" for rule in agent.allowed_tools)
    if agent.model:
        yield f"--model={agent.model}"
    if launch.resume_id:
        yield f"--resume={launch.resume_id}"
        if launch.fork:
            yield "--fork-session"
