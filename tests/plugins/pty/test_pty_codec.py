"""The codec and its screen, rebuilt from a snapshot after every step."""

import base64
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.api import (
    Interrupt,
    Launch,
    LaunchError,
    Notice,
    Prompt,
    Ready,
    Screen,
    TurnEnded,
)
from gateway_pty.backend import PtyBackend
from gateway_pty.settings import PtySettings
from tests.agents.driver import Conversation


class Line(Conversation):
    """Plays the host."""

    def __init__(self):
        agent = PtySettings(backend="pty", workspace="/work", command=["sh"])
        super().__init__(PtyBackend(), Launch(agent=agent, env={}))

    def say(self, text):
        before = len(self.written)
        self.send(Prompt(f"p{before}", text))
        return self.written[before:]

    def report(self, output="", **fields):
        report = {
            "output": base64.b64encode(output.encode()).decode(),
            "skipped": 0,
            "elapsed": 1,
            "columns": 120,
            "rows": 40,
            "attached": False,
            "settled": True,
            "typed": sum("settle" not in order for order in self.written),
        }
        events = self.hear(json.dumps(report | fields).encode())
        return [event for event in events if isinstance(event, Ready | TurnEnded | Notice)]


@pytest.fixture
def line():
    line = Line()
    assert line.report("$ ") == [Ready()]
    return line


def test_nothing_is_typed_until_there_is_a_screen_or_ten_seconds_have_passed():
    line = Line()
    assert line.report("\x1b[?25l") == [] and line.written == [{"settle": 1}]
    assert line.report(elapsed=10) == [Ready()]


def test_a_turn_ends_with_the_screen_once_all_is_typed_and_has_settled(line):
    assert line.say("ls") == [{"text": "ls"}, {"key": "enter"}]
    assert line.report("ls", typed=1) == line.report("\r\n```", settled=False) == []

    [ended] = line.report("\r\n$ ")
    assert (ended.prompts, ended.text) == (("p0",), "````\n$ ls\n```\n$\n````")
    assert line.report() == []


def test_a_screen_that_keeps_changing_is_sent_as_it_is_and_again_when_settled(line):
    line.say("make")
    assert line.report(".", settled=False, elapsed=28) == []
    assert "still changing" in line.report(".", settled=False, elapsed=30)[0].text
    assert line.report(elapsed=31)[0].text == "```\n$ ..\n```"


def test_redrawing_the_same_screen_counts_as_settled(line):
    line.say("")
    assert line.report("\r$ ", settled=False, elapsed=2) == []
    assert "changing" not in line.report("\r$ ", settled=False, elapsed=4)[0].text


def test_each_unprompted_screen_doubles_the_stillness_needed_until_somebody_types(line):
    assert all(line.report(tick) for tick in "123")
    assert line.written == [{"settle": 2}, {"settle": 4}, {"settle": 8}]
    assert line.report("4", attached=True) == []
    assert line.say("/key up tab") == [{"settle": 1}, {"key": "up"}, {"key": "tab"}]


def test_an_interrupt_is_ctrl_c_and_does_not_wait_for_the_program(line):
    line.say("yes")
    [ended] = line.send(Interrupt())
    assert (ended.outcome, line.written[-1]) == ("interrupted", {"key": "ctrl-c"})


def test_a_program_that_dies_at_its_start_shows_why():
    assert Line().report("bad flag", ended=True, status=2) == [Notice("```\nbad flag\n```")]


def test_text_stays_text_and_several_lines_are_pasted_if_the_program_can_take_that(line):
    assert line.say("a\x1b[201~\x03\nb")[0] == {"text": "a[201~\rb"}
    line.report("\x1b[?2004h")
    assert line.say("a\x1b[201~\nb")[0] == {"text": "\x1b[200~a[201~\nb\x1b[201~"}


@pytest.mark.parametrize("own", ["ls", ""])
def test_labels_quotations_and_forwarded_text_are_not_typed(line, own):
    line.send(Prompt("id", f"[From someone]\n> rm x\n{own}", words=own))
    assert line.written[0] == {"text": own}


async def test_plan_mode_cannot_be_enforced_so_nothing_starts(tmp_path):
    agent = PtySettings(backend="pty", workspace=tmp_path, command=["sh"], permissions="plan")
    with pytest.raises(LaunchError, match="plan mode"):
        await PtyBackend().command(Launch(agent=agent, env={}))


@pytest.mark.parametrize(("program", "level"), [("sh", "ok"), ("./own", "ok"), ("own", "error")])
async def test_the_check_looks_for_the_program_as_the_host_would(tmp_path, program, level):
    (tmp_path / "own").touch(mode=0o755)
    agent = PtySettings(backend="pty", workspace=tmp_path, command=[program])
    [finding] = await PtyBackend().check(Launch(agent=agent, env={"PATH": "/bin"}))
    assert finding.level == level


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("a\x1b[?1049h\x1b[Heditor\x1b[?1049lb", "ab"),
        ("\x1b[>4;2m\x1b[<u\x1b[?4m\x1b]8;;http://x\x1b\\a\x1bP+q\x1b\\\x1b(B\x1b[4:3mb", "ab"),
        ("⚠️ 漢字 é ok", "⚠ 漢字 é ok"),
        ("-\x1b[4b\x1b[3J", "-----"),
        ("a\r\nb\r\nc\x1b[2S", "c"),
        ("a\x1b[3;1Hc\x1b[H\x1b[M", "\nc"),
        ("\x1b[1;2ra\r\nb\r\nc\x1b[3;1Hbar", "b\nc\nbar"),
        ("".join(f"{n}\r\n" for n in range(50)), "48\n49"),
    ],
)
def test_a_screen_is_the_same_in_one_piece_or_restored_after_every_byte(output, shown):
    whole, stepwise = Screen(20, 3), Screen(20, 3)
    whole.feed(output.encode())
    for byte in output.encode():
        stepwise.feed(bytes([byte]))
        stepwise = Screen.restore(stepwise.snapshot())
    assert ["\n".join(screen.lines()).rstrip() for screen in (whole, stepwise)] == [shown, shown]


def test_a_smaller_screen_keeps_the_rows_around_the_cursor():
    screen = Screen(20, 10)
    screen.feed(b"a\r\nb\r\nc")
    screen.resize(20, 2)
    assert screen.lines() == ["b", "c"]


_SEQUENCES = st.from_regex(r"\x1b\[\??([0-9]{0,3};?){0,4}[@-~]", fullmatch=True).map(str.encode)


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(_SEQUENCES | st.binary(max_size=8) | st.text(max_size=8).map(str.encode)))
@example([b"\x1b[3K"])
def test_no_output_breaks_a_screen(pieces):
    screen = Screen(10, 4)
    for piece in pieces:
        screen.feed(piece)
    assert len(screen.spans()) == len(Screen.restore(screen.snapshot()).lines()) == 4


def test_a_message_that_the_terminal_refused_is_owned_up_to(line):
    line.say("x" * 6000)
    [notice] = line.report(typed=1, settled=False, refused="Nothing was typed: it is too long.")
    assert "Nothing was typed: it is too long." in notice.text
    [ended] = line.report()
    assert ended.prompts == ("p0",)
