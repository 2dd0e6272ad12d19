"""Snapshots and lines, as an outside backend would use them."""

import json
from dataclasses import dataclass, field

import pytest

from gateway.api import CodecState, JsonCodec, Said, jsonrpc, stored
from gateway_acp.codec import AcpCodec
from gateway_claude.codec import ClaudeCodec
from gateway_codex.codec import CodexCodec
from gateway_pty.codec import State


@stored("", text="words")
@dataclass
class Line(CodecState):
    text: str = ""


@stored("count", lines="heard")
@dataclass
class Echo(JsonCodec):
    count: int = 0
    lines: dict[str, Line] = field(default_factory=dict)

    def receive(self, message):
        self.lines[message["id"]] = Line(message["text"])
        yield Said(message["text"])
        self.count += message["count"]


def test_a_snapshot_has_the_declared_keys_and_an_earlier_one_loads():
    snapshot = {"count": 0, "heard": {"a": {"words": "hello"}}}
    assert Echo(lines={"a": Line("hello")}).snapshot() == snapshot
    assert Echo.restore({"heard": snapshot["heard"], "retired": 1}) == Echo(0, {"a": Line("hello")})


@pytest.mark.parametrize("odd", [None, 7, ["a"], {"a": 1}, "\ud83d"], ids=range(5))
def test_a_value_of_an_odd_type_is_kept(odd):
    codec = Echo(lines={"a": Line(odd)})
    assert Echo.restore(json.loads(json.dumps(codec.snapshot()))) == codec


def test_the_events_before_a_misshapen_part_are_kept():
    assert Echo().decode(b'{"id": "a", "text": "half \\ud83d"}') == [Said("half ?")]
    assert Echo().decode(b"banner") == []


def test_all_the_state_of_the_bundled_codecs_declares_its_keys():
    def descendants(kind):
        for child in kind.__subclasses__():
            yield from (child, *descendants(child))

    kinds = set(descendants(CodecState)) - {JsonCodec}
    assert {AcpCodec, ClaudeCodec, CodexCodec, State} < kinds
    assert [kind for kind in kinds if "__pydantic_config__" not in vars(kind)] == []


def test_a_response_says_which_request_it_answers():
    request = json.loads(jsonrpc.request("turn/start", "a b", given=0, absent=None).line)
    assert request["params"] == {"given": 0}
    assert jsonrpc.subject(jsonrpc.result(request["id"], {})) == ("turn/start", "a b")
