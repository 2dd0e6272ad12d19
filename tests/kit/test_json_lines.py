from dataclasses import dataclass

import pytest

from gateway.api import JsonCodec, Said, stored


@stored("")
@dataclass
class Echo(JsonCodec):
    def receive(self, message):
        return [Said(message["text"])]


@pytest.mark.parametrize(
    "front",
    [
        b"\x1b]0;{a title}\x07\x1b[?2004h",
        b"\x1b]7;file:///\x1b\\",
        b"\x1b(B\x1b[m\r\x07",
        b"\x1bka title for screen\x1b\\",
        b"\x1bPtmux;\x1b\x1b]0;a title through tmux\x07\x1b\\",
    ],
)
def test_escape_sequences_in_front_of_a_line_do_not_lose_it(front):
    assert Echo().decode(front + b'{"text": "\\u001b[1m"}') == [Said("\x1b[1m")]


def test_json_in_a_coloured_log_line_is_no_message():
    assert Echo().decode(b'\x1b[2mDEBUG\x1b[0m {"text": "hello"}') == []
