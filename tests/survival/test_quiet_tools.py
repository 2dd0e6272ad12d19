"""The silence timer, against the real agents while they wait for a tool that says nothing."""

import json
import os
from contextlib import suppress

import pytest
import tomlkit

from gateway.testing import Say, Stall, Tool, eventually
from tests.agents import use_codex, use_opencode
from tests.agents.extras import ASKING_SERVER


def claude(gateway):
    (gateway.home / ".claude.json").write_text(json.dumps({"mcpServers": {"port": ASKING_SERVER}}))
    return "mcp__port__read"


def codex(gateway):
    use_codex(gateway)
    with (gateway.home / ".codex" / "config.toml").open("a") as config:
        config.write(tomlkit.dumps({"mcp_servers": {"port": ASKING_SERVER}}))
    return "mcp__port.read"


def opencode(gateway):
    use_opencode(gateway)
    gateway.agent["permissions"] = "bypass"  # It has no rules for an MCP server's tools.
    server = {"type": "local", "command": [ASKING_SERVER["command"], *ASKING_SERVER["args"]]}
    (gateway.workspace / "opencode.json").write_text(json.dumps({"mcp": {"port": server}}))
    return "port_read"


@pytest.mark.parametrize("set_up", [claude, codex, opencode])
async def test_a_quiet_mcp_tool_outlasts_a_turn_that_stalled_later(gateway, model, chat, set_up):
    def open_once_read():
        with suppress(OSError):
            return os.fdopen(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w")

    os.mkfifo(pipe := gateway.root / "pipe")
    other = gateway.chat("2")
    gateway.agent["allowed_tools"] = ["mcp__port"]
    model.script("cue-slow", Tool(set_up(gateway), {"path": str(pipe)}), Say("the-answer"))
    model.script("cue-stuck", Stall())
    await gateway.start()
    chat.say("cue-slow")
    with await eventually(open_once_read, "the tool to begin", timeout=120) as result:
        other.say("cue-stuck")
        await model.wait_for("cue-stuck", timeout=120)
        # Only now, so that the timer does not race a slow start.
        gateway.config["sessions"]["silence_timeout"] = 3
        gateway.save()
        await other.sees("silent for 3 s")
        result.write("the-result")
    await chat.sees("the-answer")
    assert "the-result" in model.calls_for("cue-slow")[-1].tool_results[0]
