"""Reports on histories that the real agents write during the test."""

import asyncio
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from gateway.testing import Say, Tool, claude_binary

CODEX = Path(__file__).parents[2] / "agents" / "node_modules" / ".bin" / "codex"


@pytest.fixture
def gateway(gateway):
    """In a time zone where it is about noon, so that no test straddles midnight."""
    gateway.env["TZ"] = f"NOON{time.gmtime().tm_hour - 12:+}"
    return gateway


async def at_the_terminal(*command, cwd, env):
    cwd.mkdir(exist_ok=True)
    run = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": 120, "check": True}
    await asyncio.to_thread(subprocess.run, command, cwd=cwd, env=env, **run)


def histories(home):
    return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in home.rglob("*.jsonl")}


async def test_the_command_line_summarises_both_agents_without_changing_histories(gateway, model):
    if not (CODEX.exists() and (node := shutil.which("node"))):
        pytest.skip("Codex is not installed in tests/agents")
    shop, blog = gateway.root / "shop", gateway.root / "blog"
    model.script("fix the cart", Tool("Bash", {"command": "echo hi"}), Say("The cart is fixed."))
    model.script("draft a post", Tool("exec_command", {"cmd": "echo hi"}), Say("It is drafted."))
    env = model.codex_env(gateway.home)
    env["PATH"] += os.pathsep + str(Path(node).parent)
    await at_the_terminal(claude_binary(), "-p", "fix the cart", cwd=shop, env=gateway.env)
    await at_the_terminal(CODEX, "exec", "--skip-git-repo-check", "draft a post", cwd=blog, env=env)
    gateway.save()
    before = histories(gateway.home)

    report = (await gateway.cli("report", "--json")).json()

    once = {"conversations": 1, "prompts": 1, "replies": 1}
    assert report["agents"] == [{"name": "Claude Code", **once}, {"name": "Codex", **once}]
    assert report["workspaces"] == [{"name": str(blog), **once}, {"name": str(shop), **once}]
    assert [(e["role"], e["text"]) for e in report["excerpts"]] == [
        ("agent", "It is drafted."),
        ("user", "draft a post"),
        ("agent", "The cart is fixed."),
        ("user", "fix the cart"),
    ]
    assert "blog, to Codex: draft a post" in (await gateway.cli("report", "week")).stdout
    refused = await gateway.cli("report", "month")
    assert (refused.code, "Unknown period" in refused.stderr) == (2, True)
    assert histories(gateway.home) == before


async def test_only_an_admin_in_private_sees_other_conversations(gateway, model, chat):
    secret = gateway.root / "merger"
    await at_the_terminal(claude_binary(), "-p", "plan the takeover", cwd=secret, env=gateway.env)
    member, group = gateway.chat("2"), gateway.chat(group="team")
    await gateway.start()

    async def tool_result(where, cue):
        model.script(cue, Tool("mcp__gateway__report", {"period": "week"}), Say(f"did {cue}"))
        where.say(cue)
        await where.sees(f"did {cue}")
        return model.calls_for(cue)[-1].tool_results[0]

    member.say("/report")
    await member.sees("Only an admin")
    group.say("/report")
    await group.sees("private chat")
    withheld = [await tool_result(member, "not an admin")]

    chat.say("/report 2024-01-02 2024-01-01")
    await chat.sees("range is empty")
    chat.say("/report yesterday")
    await chat.sees("No work")
    chat.say("/report")
    shown = await chat.sees("plan the takeover")
    assert "Claude Code: 2 conversations, 2 prompts" in shown.text
    assert "merger, to Claude Code: plan the takeover" in await tool_result(chat, "stand-up")

    withheld.append(await tool_result(group, "in the group"))
    for result in withheld:
        assert "current workspace only" in result
        assert not any(word in result for word in ("takeover", "merger", "stand-up"))
    assert "replies" in withheld[1]
