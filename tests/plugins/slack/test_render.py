"""Markdown, as the stand-in's rules take and show it."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.api import Button, code_block, escape
from gateway_slack.outbound import content, render
from tests.support.chat_server import Refusal
from tests.support.slack_bot import post
from tests.support.slack_content import read_content

PIECES = [
    *"* ** _ ` ``` ~~~ > # - --- 1. [ ]( ) \\ | |-| < & &lt; &#33; @ ! here @here".split(),  # noqa: SIM905
    *("<!here>", "<!channel|x>", f"<@U{1:010}>", "<!subteam^S1>", "https://a.org/"),
    *(" ", "    ", "\n", "\n\n", "\n# ", "\n| a |\n|-|\n| ", "😀", "é", "Z", "Z" * 900),
]
BUTTONS = ((Button("Stop", "/stop"),),) * 5


def as_posted(part):
    """With all that a message can have besides, and in plain text if Markdown is refused."""
    try:
        return read_content(content(part, BUTTONS, ["a note"]))
    except Refusal:
        return read_content(content(part, BUTTONS, ["a note"], plain=True))


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("**List<String>** a && b > c &copy; &lt;", None),
        ("`a < b &amp;` and\n```\n<b> &lt;\n```", None),
        ("[x](https://a.org/?a=1&b=2) https://a.org/?a=1&copy=2", None),
        ("https://a.org/@channel and me@here.org", None),
        ("<https://a.org/?a&b>", "https://a.org/?a&b"),
        ("<https://a.org|b.org>", None),
        (escape("<d> & a_b"), "<d> & a_b"),
    ],
)
def test_text_shows_as_it_was_written(source, shown):
    [part] = render(source)
    assert as_posted(part).shown[0] == (shown or source)


def test_a_long_block_is_reopened_in_each_message_and_blank_text_gives_none():
    lines = [f"    row_{n} = '🚀'" for n in range(1200)]
    texts = [part.text for part in render(code_block("\n".join(lines), "py"))]
    assert len(texts) == 3 and all(t.startswith("```py\n") and t.endswith("\n```") for t in texts)
    assert [line for text in texts for line in text.split("\n")[1:-1]] == lines
    assert render(" \n\t") == []


async def test_sixty_headings_go_as_plain_text_with_their_code_unchanged(api, channel):
    source = "".join(f"# Step {n}\n{'word ' * 20}\n" for n in range(60)) + "`&lt;` a < b"
    text = api.message(api.dm(), await post(channel, api.dm(), source)).text
    assert (text.count("Step"), text.count("word")) == (60, 1200)
    assert text.endswith("`&lt;` a < b")


@settings(deadline=None, max_examples=150, database=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from([1, 1, 60]))
@example("| a |\n|-|\n| <**!here**> |", 1)
@example("# Z\n```\nZ\n```\n", 700)
@example("<@U", 5000)
def test_any_markdown_is_taken_with_its_words_and_pings_nobody(source, times):
    source *= times
    messages = [as_posted(part) for part in render(source)]
    assert not any(message.pinged for message in messages)
    shown = "".join(text for message in messages for text in message.shown)
    assert all(shown.count(character) >= source.count(character) for character in "Z😀é")
