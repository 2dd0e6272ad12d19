"""Claude Code's arguments. Every value is joined to its flag, so none can be taken for a flag."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gateway.api import Invocation, Launch
from gateway_claude import installation
from gateway_claude.wire import MCP_SERVER, MODES

_PROTOCOL = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--permission-prompt-tool=stdio",
    # By default a resumed conversation keeps the instructions that it began with.
    "--system-prompt-snapshot=off",
)
# Without alwaysLoad, the model has to search for the gateway's tools before it can call one.
_MCP_CONFIG = {"mcpServers": {MCP_SERVER: {"type": "sdk", "name": MCP_SERVER, "alwaysLoad": True}}}


def headless(launch: Launch) -> Invocation:
    """Claude Code speaking JSON lines."""
    argv = [
        *installation.program(launch),
        *_PROTOCOL,
        f"--mcp-config={json.dumps(_MCP_CONFIG)}",
        f"--allowedTools=mcp__{MCP_SERVER}",
        *_session(launch),
    ]
    if launch.agent.instructions:
        argv.append(f"--append-system-prompt={launch.agent.instructions}")
    return Invocation(argv, {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"})


def interactive(launch: Launch) -> Invocation:
    """Claude Code's own terminal UI, on the same conversation and under the same rules."""
    return Invocation([*installation.program(launch), *_session(launch)])


def _session(launch: Launch) -> Iterator[str]:
    agent = launch.agent
    yield f"--permission-mode={MODES[agent.permissions]}"
    yield f"--settings={json.dumps({'permissions': _file_rules(launch)})}"
    # Not in --settings, where a mistake in one of them could void the deny rules.
    yield from (f"--allowedTools={rule}" for rule in agent.allowed_tools)
    if agent.model:
        yield f"--model={agent.model}"
    if launch.resume_id:
        yield f"--resume={launch.resume_id}"
        if launch.fork:
            yield "--fork-session"


def _file_rules(launch: Launch) -> dict[str, list[str]]:
    """`Read` and `Edit` rules stand for all the tools that read and write files."""
    protected = (*launch.protected, installation.config_dir(launch) / ".credentials.json")
    return {
        "allow": [f"Read({pattern})" for pattern in _patterns(launch.readable)],
        "deny": [f"{tool}({path})" for path in _patterns(protected) for tool in ("Read", "Edit")],
    }


def _patterns(paths: Iterable[Path]) -> Iterator[str]:
    """Patterns for each path and all that is below it, with and without its symbolic links."""
    spellings = (spell(path) for path in paths for spell in (os.path.abspath, os.path.realpath))
    for path in dict.fromkeys(spellings):
        # The syntax is gitignore's, with a second slash in front of an absolute path.
        literal = re.sub(r"[\\*?\[\]]", r"\\\g<0>", path)
        yield from (f"/{literal}", f"/{literal}/**")
