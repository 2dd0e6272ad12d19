"""Advice on signing in leads to the home that the agent really uses."""

import json

import pytest

from gateway.api import Launch, LaunchError, Prompt
from gateway_acp.backend import AcpBackend
from gateway_acp.settings import AcpSettings
from gateway_codex.backend import CodexBackend
from gateway_codex.settings import CodexSettings
from tests.agents.driver import Conversation

pytestmark = pytest.mark.parametrize("confine", [True, False])


def test_codex_when_its_login_is_refused(confine):
    agent = CodexSettings(backend="codex", workspace="/work", confine=confine)
    codex = Conversation(CodexBackend(), Launch(agent=agent, env={}))
    codex.start()
    opened = {"id": "thread/start ", "result": {"thread": {"id": "t"}, "model": "m"}}
    codex.hear(json.dumps(opened).encode())
    codex.send(Prompt("p1", "Hello"))
    error = {"message": "no", "codexErrorInfo": "unauthorized"}
    turn = {"threadId": "t", "turn": {"id": "u1", "status": "failed", "error": error}}
    for method in ("turn/started", "turn/completed"):
        events = codex.hear(json.dumps({"method": method, "params": turn}).encode())
    command = "gateway shell codex login --device-auth" if confine else "codex login"
    assert f"Run `{command}`" in events[-1].text


@pytest.mark.parametrize("program", ["opencode", "gemini", "another"])
async def test_an_acp_agent_in_the_chat_and_for_login(confine, program):
    agent = AcpSettings(backend="acp", workspace="/work", command=[program], confine=confine)
    backend, launch = AcpBackend(), Launch(agent=agent, env={})
    with pytest.raises(LaunchError) as refusal:
        await backend.login_command(launch)
    for advice in (backend.codec(launch).snapshot()["sign_in"], str(refusal.value)):
        assert ("`gateway shell" in advice) == confine
