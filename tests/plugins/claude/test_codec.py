"""Lines that the real binary gives only rarely, slowly or never."""

import json
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import (
    Activity,
    Answer,
    Codec,
    Heartbeat,
    Notice,
    Prompt,
    Said,
    TaskProgress,
    TasksChanged,
    TurnEnded,
    TurnStarted,
    Write,
)
from tests.plugins.claude.agent import BACKEND

FIELDS = "event message content request response tasks task_id state result mode status input"
TYPES = "stream_event assistant user system command_lifecycle result control_request"
SUBTYPES = "init status api_retry background_tasks_changed task_progress session_state_changed"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=4,
)


@pytest.fixture
def codec() -> Codec:
    return BACKEND.restore({})


def feed(codec: Codec, kind: str, **fields: object) -> list[Any]:
    return list(codec.decode(json.dumps({"type": kind, **fields}).encode()))


def begin(codec: Codec) -> None:
    codec.encode(Prompt("p", "hello"))
    assert feed(codec, "command_lifecycle", command_uuid="p", state="started") == [
        TurnStarted(("p",))
    ]


def ask(codec: Codec, tool: str, arguments: object, **fields: object) -> Any:
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments, **fields}
    [output] = feed(codec, "control_request", request_id="r", request=request)
    return output


@pytest.mark.parametrize(
    "line",
    [b"", b"\xff", b"[]", b"7", b'{"type', b'{"type":"new"}', b'{"type":"result"}', b"[" * 10**5],
    ids=range(8),
)
def test_garbage_yields_nothing(codec: Codec, line: bytes):
    begin(codec)
    before = codec.snapshot()
    assert list(codec.decode(line)) == [] and codec.snapshot() == before


@settings(max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from(TYPES.split()),
    st.sampled_from(SUBTYPES.split()),
    st.dictionaries(st.sampled_from(FIELDS.split()), VALUES, max_size=4),
)
def test_a_misshapen_line_leaves_the_codec_working(kind: str, subtype: str, fields: dict[str, Any]):
    codec = BACKEND.restore({})
    begin(codec)
    feed(codec, kind, subtype=subtype, **fields)
    codec = BACKEND.restore(json.loads(json.dumps(codec.snapshot())))
    assert feed(codec, "result", is_error=False, result="fine") == [TurnEnded(("p",), "fine")]


def test_a_snapshot_from_another_release_loads():
    codec = BACKEND.restore({"retired": 1, "turns": {"joined": ["p"], "running": True, "old": 2}})
    assert feed(codec, "result", is_error=False, result="fine") == [TurnEnded(("p",), "fine")]


def test_a_turn_with_no_result_ends_when_the_agent_is_idle(codec: Codec):
    begin(codec)
    assert feed(codec, "system", subtype="session_state_changed", state="idle") == [
        TurnEnded(("p",), "", "interrupted"),
        Activity(busy=False),
    ]


def test_an_empty_unprompted_result_does_not_answer_a_prompt(codec: Codec):
    empty = {"is_error": False, "result": "", "num_turns": 0}
    assert feed(codec, "result", **empty) == [TurnStarted(), TurnEnded((), "")]
    begin(codec)
    assert feed(codec, "result", **empty) == []


def test_thinking_and_a_slow_command_are_signs_of_life(codec: Codec):
    thinking = {"type": "content_block_delta", "delta": {"type": "thinking_delta"}}
    assert feed(codec, "tool_progress", parent_tool_use_id="call") == []
    begin(codec)
    assert feed(codec, "stream_event", event=thinking) == [Heartbeat()]
    assert feed(codec, "tool_progress", parent_tool_use_id="call") == [Heartbeat()]


def test_a_keep_alive_is_no_sign_of_life(codec: Codec):
    begin(codec)
    assert feed(codec, "tool_progress", parent_tool_use_id="call", heartbeat=True) == []


def call(codec: Codec, name: str, **arguments: object) -> list[Any]:
    block = {"type": "tool_use", "id": "call", "name": name, "input": arguments}
    return feed(codec, "assistant", message={"content": [block]})


def finish(codec: Codec, status: str) -> list[Any]:
    message = {"content": [{"type": "tool_result", "tool_use_id": "call"}]}
    return feed(codec, "user", message=message, tool_use_result={"status": status})


@pytest.mark.parametrize(
    ("name", "status", "dispatches"),
    [
        ("Agent", "async_launched", "agent"),
        ("Workflow", "async_launched", "workflow"),
        ("Agent", "completed", None),
        ("Bash", "completed", None),
    ],
)
def test_only_a_call_that_leaves_work_running_dispatches(codec: Codec, name, status, dispatches):
    begin(codec)
    *_, started, ended = call(codec, name) + finish(codec, status)
    assert (started.name, started.dispatches, ended.id) == (name, dispatches, "call")


def test_an_unlisted_sub_agent_is_the_turns_only_while_its_call_is_open(codec: Codec):
    line = {"parent_tool_use_id": "call", "agent_id": "a", "message": {"content": "working"}}
    begin(codec)
    call(codec, "Agent")
    assert feed(codec, "assistant", **line) == [Heartbeat()]
    finish(codec, "async_launched")
    assert feed(codec, "assistant", **line) == [TaskProgress("call")]


def test_a_background_agents_stream_is_not_the_turns(codec: Codec):
    event = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "working"}}
    begin(codec)
    assert feed(codec, "stream_event", event=event, parent_tool_use_id="call") == []
    call(codec, "Agent")
    assert feed(codec, "stream_event", event=event, parent_tool_use_id="call") == [Heartbeat()]


def test_a_call_that_its_turn_left_open_lends_the_next_no_life(codec: Codec):
    line = {"parent_tool_use_id": "call", "agent_id": "a", "message": {"content": "working"}}
    begin(codec)
    call(codec, "Agent")
    feed(codec, "result", is_error=True, subtype="error_during_execution")
    begin(codec)
    assert feed(codec, "assistant", **line) == [TaskProgress("call")]


def test_half_an_emoji_is_made_storable(codec: Codec):
    begin(codec)
    assert feed(codec, "assistant", message={"content": "😀 \ud83d"}) == [Said("😀 ?")]


def test_a_wakeup_goes_after_the_turn_that_it_began(codec: Codec):
    def listing(write: Write, *jobs: object) -> list[Any]:
        sent = json.loads(write.line)
        assert sent["request"]["subtype"] == "initialize"
        body = {"work_in_flight": {"session_cron_list": jobs}}
        response = {"subtype": "success", "request_id": sent["request_id"], "response": body}
        return feed(codec, "control_response", response=response)

    handshake, _ = codec.start()
    *_, changed = listing(handshake, {"id": "job", "prompt": "tick", "next_fire_at": 1})
    assert [(task.id, task.lasts) for task in changed.tasks] == [("job", 86400)]
    *_, enquiry = feed(codec, "result", is_error=False, result="tock", num_turns=1)
    assert listing(enquiry) == [TasksChanged(())]


def test_a_failure_to_start_is_told(codec: Codec):
    failure = {"is_error": True, "startup_failure_reason": "other", "errors": ["Wrong account"]}
    assert feed(codec, "result", **failure) == [
        Notice("Claude Code could not start: Wrong account")
    ]


def test_a_request_that_cannot_be_served_is_refused(codec: Codec):
    [unknown] = feed(codec, "control_request", request_id="r", request={"subtype": "elicitation"})
    for write in (unknown, ask(codec, "AskUserQuestion", {})):
        assert json.loads(write.line)["response"]["subtype"] == "error"


def test_a_long_command_keeps_both_ends_and_says_what_is_missing(codec: Codec):
    detail = ask(codec, "Bash", {"command": f"echo '```{'x' * 9000}'; make deploy"}).detail
    assert detail.startswith("````sh\necho") and detail.endswith("make deploy\n````")
    assert "7,623 characters not shown" in detail and len(detail) < 1500


def test_a_file_to_be_written_stays_out_of_the_snapshot(codec: Codec):
    asked = ask(codec, "Write", {"file_path": "/a", "content": "swordfish\n" * 5000})
    assert "+swordfish" in asked.detail and "swordfish" not in json.dumps(codec.snapshot())


def test_nothing_is_granted_that_the_scope_does_not_name(codec: Codec):
    bypass = {"type": "setMode", "mode": "bypassPermissions"}
    asked = ask(codec, "mcp__shop__refund", {"order": 7}, permission_suggestions=[bypass])
    assert (asked.title, asked.scope) == ("Use refund from shop", "this exact call")
    [write] = codec.encode(Answer("r", "allow-session"))
    assert json.loads(write.line)["response"]["response"]["updatedPermissions"] == []
    assert list(codec.encode(Answer("r", "allow"))) == []

    assert isinstance(ask(codec, "mcp__shop__refund", {"order": 7}), Write)
    feed(codec, "system", subtype="status", permissionMode="plan")
    assert ask(codec, "mcp__shop__refund", {"order": 7}).kind == "approval"
