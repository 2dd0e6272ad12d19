"""Real programs in a terminal, driven from a chat."""

import json
import sys

import pytest

from gateway.testing import Say, Tool
from gateway.testing.conformance import Conformance
from gateway_pty.backend import PtyBackend
from tests.plugins.services.console import console_running

BASH = ["bash", "--norc"]


class TestBash(Conformance):
    backend = PtyBackend

    def configure(self, gateway):
        gateway.agent |= {"command": BASH, "settle": 0.5}

    def prompt_to_say(self, model, answer):
        return f"clear; echo {answer[:2]}''{answer[2:]}"

    def prompt_to_run(self, model, command, answer):
        return f"{command} && {{ {self.prompt_to_say(model, answer)}; }}"


async def test_python_takes_text_and_keys_and_starts_again_after_it_ends(gateway, chat):
    gateway.agent |= {"backend": "pty", "command": [sys.executable, "-q"], "settle": 0.2}
    await gateway.start()
    chat.say("n = 6 * 7; print('<b>', n)")
    screen = await chat.sees("<b> 42")
    assert screen.text.startswith("```\n>>> n = 6 * 7")

    await chat.press(screen, "Ctrl-C")
    await chat.sees("KeyboardInterrupt")
    chat.say("/type /help")
    await chat.sees("SyntaxError")
    chat.say("/key hyper")
    await chat.sees("there is no key")
    await chat.press(screen, "Ctrl-D")
    await chat.sees("The program exited with code 0.")
    chat.say("n")
    await chat.sees("NameError")


async def test_the_operator_shares_the_chats_terminal(gateway, chat):
    gateway.agent |= {"backend": "pty", "command": BASH, "settle": 0.2}
    await gateway.start()
    chat.say("WORD=from-chat")
    await chat.sees("WORD=from-chat")

    async with console_running(gateway, "pty", "attach") as console:
        await console.sees("WORD=from-chat")
        console.type("echo $WORD $(stty size); WORD=from-desk\r")
        await console.sees("from-chat 30 100")
        console.type("\x1d")
        await console.sees("Detached.")

    chat.say("echo $WORD $(stty size)")
    await chat.sees("from-desk 40 120")


async def test_claude_codes_own_interface_works_through_a_killed_gateway(gateway, model, chat):
    if "command" not in gateway.agent:
        pytest.skip("claude-agent-sdk, which has the binary, is not installed")
    gateway.agent["backend"] = "pty"
    gateway.agent["command"].append("--permission-mode=default")
    known = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [gateway.env["ANTHROPIC_API_KEY"][-20:]]},
        "projects": {str(gateway.workspace): {"hasTrustDialogAccepted": True}},
    }
    (gateway.home / ".claude.json").write_text(json.dumps(known))
    model.script("make the file", Tool("Bash", {"command": "touch made"}), Say("It exists now."))
    await gateway.start()
    chat.say("Please\nmake the file")
    question = await chat.sees("Do you want to proceed?")
    pid = (await gateway.session())["pid"]

    await gateway.kill()
    await gateway.start()
    await chat.press(question, "Enter")
    await chat.sees("It exists now.")

    assert (gateway.workspace / "made").exists()
    assert "Please\nmake the file" in model.calls_for("make the file")[0].text
    assert (await gateway.session())["pid"] == pid
    await gateway.stop()
    assert gateway.processes() == []
