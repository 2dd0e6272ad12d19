"""What a warm turn is spared, and that it loses nothing by that."""

import asyncio
import json
import shutil

from gateway.testing import Say, Tool, eventually
from gateway_claude.backend import ClaudeBackend
from gateway_codex.backend import CodexBackend
from tests.support.delegation import add_codex
from tests.support.repositories import repository


async def turn(gateway, chat, cue, *steps):
    gateway.model.script(cue, *steps, Say(f"{cue} done", chunks=3))
    chat.say(cue)
    await chat.sees(f"{cue} done")
    await gateway.session(state="idle")


def output(gateway):
    [spool] = gateway.state_dir.glob("host/launches/*/*.out")
    return spool.read_text().splitlines()


async def test_of_a_plain_turn_of_claude_code_only_the_result_wakes_the_gateway(gateway, chat):
    await gateway.start()
    await turn(gateway, chat, "first")
    before = len(output(gateway))
    await turn(gateway, chat, "second")

    lines = output(gateway)[before:]
    waking = [line for line in lines if not line.startswith(ClaudeBackend.batched_lines)]
    assert [json.loads(line)["type"] for line in waking] == ["result"]


async def test_the_streamed_words_of_codex_are_batched(gateway, chat):
    add_codex(gateway)
    gateway.config["channels"]["test"]["agent"] = "codex"
    await gateway.start()
    await turn(gateway, chat, "first")

    batched = [line for line in output(gateway) if line.startswith(CodexBackend.batched_lines)]
    assert "".join(json.loads(line)["params"]["delta"] for line in batched) == "first done"


async def test_checkpoints_follow_a_repository_that_comes_and_goes_between_turns(gateway, chat):
    gateway.agent["allowed_tools"] = ["Bash"]
    await gateway.start()
    await turn(gateway, chat, "without")

    repository(gateway.workspace)
    thought = asyncio.Event()
    step = Tool("Bash", {"command": "echo new > app.py"}, gate=thought)
    working = asyncio.ensure_future(turn(gateway, chat, "with", step))
    await eventually((gateway.workspace / ".git/gateway-checkpoints").exists, "a checkpoint")
    thought.set()
    await working
    await chat.until(lambda: chat.shown("1 file +1 −1"), "the receipt")

    shutil.rmtree(gateway.workspace / ".git")
    await turn(gateway, chat, "without again", Tool("Bash", {"command": "echo newer > app.py"}))
    chat.say("/undo")
    await chat.sees("no git repository")
