import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import code_block, escape
from gateway_discord.render import REPEAT_MARK, render

PIECES = [
    *"* ** _ __ ~~ ` ``` ~~~ > #### - 1. [ ]( ) \\ | || |-| <b> :".split(),  # noqa: SIM905
    *(" ", "    ", "\n", "\n\n", "https://a.org/", "😀", "é", "Z", "Z Z", "Z" * 900),
]
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def texts(source: str) -> list[str]:
    return [part.text for part in render(source)]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("**bold** List<String>\nnext `a || __b__`", None),
        (escape("1. a_b *c* <d>"), None),
        ("__init__ and a || b", r"\_\_init\_\_ and a \|\| b"),
        ("##### Deep\\\nnext", "### Deep\nnext"),
        (escape("https://a.org/x_y?a&b"), "https://a.org/x_y?a&b"),
        ("~~~py\nx\n~~~", "```py\nx\n```"),
        (code_block("```sh\nls\n```"), "```\n``\u200b`sh\nls\n``\u200b`\n```"),
        ("1. run:\n   ```sh\n   ls\n   ```\n2. done", "1. run:\n```sh\nls\n```\n2. done"),
        ("```\nnever closed", "```\nnever closed\n```"),
        ("| a | b |\n|-|-|\n| 1 | 2 |", "```\na  b\n-  -\n1  2\n```"),
    ],
)
def test_dialect(source, shown):
    assert texts(source) == [shown or source]


def test_a_long_block_is_reopened_in_each_message():
    lines = [f"    row_{n} = '🚀'" for n in range(400)]
    messages = texts(code_block("\n".join(lines), "py"))
    assert len(messages) > 2
    assert all(m.startswith("```py\n") and m.endswith("\n```") for m in messages)
    assert [line for m in messages for line in m.split("\n")[1:-1]] == lines


def test_a_block_that_fits_one_message_is_not_cut():
    block = code_block("x = 1\n" * 200)
    assert texts(f"{'word ' * 200}\n{block}")[1] == block


@pytest.mark.parametrize("unit", ["\\*", "`a b c`,"])
@pytest.mark.parametrize("lead", ["", "x"])
def test_escapes_and_code_spans_are_not_cut(unit, lead):
    assert {m.removeprefix(lead).replace(unit, "") for m in texts(lead + unit * 1500)} <= {"", ","}


def test_blank_text_gives_no_parts():
    assert render(" \n\t") == []


@settings(deadline=None, max_examples=200, database=None)
@given(markdown, st.sampled_from([1, 1, 25]))
def test_any_markdown_fits_with_its_words(source, times):
    source *= times
    messages = texts(source)
    assert all(
        m.strip() and len(f"{m}\n{REPEAT_MARK}".encode("utf-16-le")) <= 4000 for m in messages
    )
    assert all("".join(messages).count(char) >= source.count(char) for char in "Z😀é")


@settings(deadline=None, max_examples=100, database=None)
@given(markdown, st.integers(1, 20))
def test_splitting_code_loses_no_character(text, times):
    text = f"x{text}" * times
    blocks = [message.split("```") for message in texts(code_block(text))]
    assert all(len(block) == 3 for block in blocks)
    kept = "".join(block[1] for block in blocks).replace("\u200b", "")
    assert "".join(kept.split()) == "".join(text.split())
