"""Lines that the real Codex cannot be made to send on cue."""

import json

import pytest

from gateway.api import (
    Answer,
    Asked,
    Heartbeat,
    Interrupt,
    Launch,
    Notice,
    Prompt,
    PromptsDropped,
    Ready,
    Said,
    Thinking,
    TurnEnded,
)
from gateway_codex.backend import CodexBackend
from gateway_codex.settings import CodexSettings
from tests.agents.driver import Conversation


def hear(codex, **message):
    return codex.hear(json.dumps(message).encode())


def notify(codex, method, **params):
    return hear(codex, method=method, params={"threadId": "t", **params})


def request(codex, method, **params):
    return hear(codex, id=7, method=method, params={"threadId": "t", **params})


@pytest.fixture
def codex():
    """In its first turn."""
    agent = CodexSettings(backend="codex", workspace="/work", allowed_tools=("Bash(ls:*)",))
    codex = Conversation(CodexBackend(), Launch(agent=agent, env={}))
    codex.start()
    hear(codex, id="thread/start ", result={"thread": {"id": "t"}, "model": "m"})
    hear(codex, id="config/read ", error={"message": "no"})
    hear(codex, id="skills/list ", result={"data": []})
    assert hear(codex, id="model/list ", result={"data": []}) == [Ready(("compact",))]
    codex.send(Prompt("p1", "Hello"))
    notify(codex, "turn/started", turn={"id": "u1"})
    return codex


@pytest.mark.parametrize(
    "line", [b"banner", b"\xff", b"[]", b"null", b'{"id": 3}', b'{"method": "item/started"}']
)
def test_a_line_that_makes_no_sense_changes_nothing(codex, line):
    before = codex.codec.snapshot()
    assert codex.hear(line) == [] and codex.codec.snapshot() == before


@pytest.mark.parametrize("method", ["item/tool/call", "item/fileChange/requestApproval"])
def test_an_unknown_or_unreadable_request_is_refused_rather_than_left_open(codex, method):
    assert request(codex, method) == []
    assert codex.written[-1]["id"] == 7 and "error" in codex.written[-1]


@pytest.mark.parametrize(
    "params",
    [
        {"command": "./sh -c ls"},
        {"command": "/bin/bash -lc ls", "cwd": "/other"},
        {"command": "/bin/bash -lc ls", "cwd": "/work/sub"},
        {"command": "/bin/bash -lc 'ls $(rm x)'"},
        {"command": "/bin/bash -lc 'lsblk'"},
        {"command": "/bin/bash -lc ls", "kind": "writeStdin"},
        {"command": "/bin/bash -lc ls", "networkApprovalContext": {"host": "example.org"}},
    ],
)
def test_a_rule_covers_no_more_than_it_says(codex, params):
    (ask,) = request(codex, "item/commandExecution/requestApproval", **params)
    assert isinstance(ask, Asked)


def test_a_command_that_ends_like_a_wildcard_cannot_be_allowed_for_the_session(codex):
    (ask,) = request(codex, "item/commandExecution/requestApproval", command="/bin/sh -c 'rm *'")
    assert (ask.scope, ask.rules) == (None, ())


def test_only_the_turns_own_notifications_are_its_signs_of_life(codex):
    thinking = "item/reasoning/textDelta"
    assert notify(codex, thinking, turnId="u1") == [Heartbeat()]
    assert notify(codex, "item/started", turnId="u1", item={"type": "reasoning"}) == [Thinking()]
    assert notify(codex, thinking, threadId="sub", turnId="u9") == []
    assert notify(codex, "item/started", turnId="u1", item={"type": "subAgentActivity"}) == []
    assert notify(codex, "mcpServer/event/stream/notification") == []


@pytest.mark.parametrize(("tool", "dispatches"), [("spawnAgent", "agent"), ("wait", None)])
def test_only_a_call_that_sets_a_sub_agent_to_work_dispatches(codex, tool, dispatches):
    item = {"type": "collabAgentToolCall", "id": "call", "tool": tool}
    (started,) = notify(codex, "item/started", turnId="u1", item=item)
    assert started.dispatches == dispatches


def test_a_finished_plan_is_said_if_its_turn_then_fails(codex):
    notify(codex, "item/completed", turnId="u1", item={"type": "plan", "text": "the-plan"})
    said, ended = notify(codex, "turn/completed", turn={"id": "u1", "status": "failed"})
    assert (said, ended.outcome) == (Said("the-plan"), "failed")


def test_a_sub_agents_request_outlives_the_turn(codex):
    wanted = {"network": {"enabled": True}}
    (ask,) = request(codex, "item/permissions/requestApproval", threadId="sub", permissions=wanted)
    assert ask.background
    codex.send(Answer(ask.id, "allow"))
    assert codex.written[-1]["result"] == {"permissions": wanted, "scope": "turn"}


def test_a_form_from_an_mcp_server_is_declined_aloud(codex):
    (notice,) = request(codex, "mcpServer/elicitation/request", serverName="shop", mode="url")
    assert isinstance(notice, Notice) and codex.written[-1]["result"] == {"action": "decline"}


def test_a_prompt_accepted_for_a_turn_that_has_just_ended_is_reported_as_dropped(codex):
    codex.send(Prompt("p2", "And this"))
    (ended,) = notify(codex, "turn/completed", turn={"id": "u1", "status": "interrupted"})
    assert isinstance(ended, TurnEnded) and ended.prompts == ("p1",)
    late = hear(codex, id="turn/start p2", result={"turn": {"id": "u1"}})
    assert late == [PromptsDropped(("p2",))]


def test_an_interrupt_between_a_plan_and_its_implementation_reaches_the_new_turn(codex):
    notify(codex, "item/completed", turnId="u1", item={"type": "plan", "text": "The plan."})
    (ask,) = notify(codex, "turn/completed", turn={"id": "u1", "status": "completed"})
    codex.send(Answer(ask.id, "allow"))
    codex.send(Interrupt())
    notify(codex, "turn/started", turn={"id": "u2"})
    assert codex.written[-1]["params"] == {"threadId": "t", "turnId": "u2"}


def test_a_conversation_that_will_not_open_is_kept_and_each_prompt_fails_with_the_reason():
    agent = CodexSettings(backend="codex", workspace="/work")
    codex = Conversation(CodexBackend(), Launch(agent=agent, env={}, resume_id="t"))
    for method in ("config/read", "model/list", "skills/list", "thread/resume"):
        hear(codex, id=f"{method} ", error={"message": "Model provider `absent` not found"})
    assert codex.events == [Ready(("compact",))]
    ended = codex.send(Prompt("p1", "Hello"))[-1]
    assert (ended.prompts, ended.outcome) == (("p1",), "failed") and "absent" in ended.text


def test_a_snapshot_of_another_release_loads():
    codec = CodexBackend().restore({"thread": {"id": "t", "unheard_of": 1}, "unheard_of": 2})
    assert codec.snapshot()["thread"]["id"] == "t"


def test_each_message_tries_again_to_open_a_conversation_that_would_not():
    agent = CodexSettings(backend="codex", workspace="/work")
    codec = CodexBackend().codec(Launch(agent=agent, env={}))

    def answer(method, **fields):
        return codec.decode(json.dumps({"id": f"{method} ", **fields}).encode())

    opening, refusal = codec.start()[-1], {"message": "No login."}
    for method in ("config/read", "model/list", "skills/list", "thread/start"):
        answer(method, error=refusal)
    assert list(codec.encode(Prompt("p1", "Hello"))) == [opening]
    ended = answer("thread/start", error=refusal)[-1]
    assert ended.prompts == ("p1",) and "No login." in ended.text
    assert list(codec.encode(Prompt("p2", "Signed in"))) == [opening]
    sent = answer("thread/start", result={"thread": {"id": "t"}, "model": "m"})[-1]
    assert b"Signed in" in sent.line
