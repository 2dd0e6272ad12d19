import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import POSSIBLE_REPEAT, Part, code_block, escape
from gateway_telegram.render import render
from tests.support.telegram_markup import format_text

PIECES = [
    *'* ** _ __ ~~ ` ``` ~~~ > # - 1. [ ] ( ) ]( \\ | |-| < <b> ! & : "'.split(),  # noqa: SIM905
    *(" ", "    ", "\n", "\n\n", "https://a.org/", "😀", "é", "Z", "Z Z", "Z" * 900),
]
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def shown(part: Part):
    """The part as Telegram takes it, at its longest."""
    formatted = format_text(f"{part.text}\n\n{POSSIBLE_REPEAT}", entities=part.markup)
    assert len(formatted.text) <= 4096 and not formatted.dropped
    assert format_text(part.text).text
    return formatted


def spans(parts: list[Part], kind: str) -> list[str]:
    return [
        part.text.encode("utf-16-le")[2 * e["offset"] :][: 2 * e["length"]].decode("utf-16-le")
        for part in parts
        for e in part.markup
        if e["type"] == kind
    ]


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and <std::vector> &amp; a<b",
        "<div>\nan HTML block\n</div>",
        "one\ntwo\n\nthree",
        "__init__.py, 2*3*4, handlers[0](event), snake_case_name",
        "[unused]: https://example.org",
        ">" * 60 + " deep",
        "#",
    ],
)
def test_text_that_stays_as_typed(text):
    assert render(text) == [Part(text)]


def test_formatting():
    parts = render("# Title\n😀 **bold `code`** *it*\n> a\n>\n> b\n\n3. x\n   - y\n\n```py\nz\n```")
    assert parts[0].text == "Title\n\n😀 bold code it\n\na\n\nb\n\n3. x\n   • y\n\nz"
    assert spans(parts, "bold") == ["Title", "bold "]
    assert spans(parts, "blockquote") == ["a\n\nb"]
    assert parts[0].markup[-1]["language"] == "py"


def test_a_link_that_telegram_would_refuse_shows_its_target():
    parts = render(
        "[a](src/app.py) [b](http://localhost:80) [c](https://c.org/x) [](https://d.org)"
    )
    assert parts[0].text == "a (src/app.py) b (http://localhost:80) c  (https://d.org)"
    assert spans(parts, "text_link") == ["c"]


@pytest.mark.parametrize(
    ("item", "kind"),
    [("**b{}** ", "bold"), ("[l{}](https://a.org/" + "x" * 900 + ") ", "text_link")],
)
def test_no_formatting_is_lost_to_a_cap(item, kind):
    parts = render("".join(map(item.format, range(250))))
    assert sum(e.type == kind for part in parts for e in shown(part).entities) == 250
    assert all(len(str(part).encode()) < 2**15 for part in parts)


def test_a_long_block_is_cut_between_lines_and_stays_code():
    lines = [f"    row_{n} = '🚀'" for n in range(600)]
    parts = render(code_block("\n".join(lines), "py"))
    assert len(parts) > 2 and "\n".join(spans(parts, "pre")).split("\n") == lines


def test_a_narrow_table_is_aligned():
    parts = render("| Name | Size |\n|---|--:|\n| `漢字` | 3 |\n| a\\|b | 10 | extra |\nafter")
    assert spans(parts, "pre") == ["Name  Size\n----  ----  -----\n漢字     3\na|b     10  extra"]
    assert parts[0].text.endswith("\n\nafter")


def test_a_wide_table_becomes_a_list_a_row():
    (part,) = render(f"> | File | Why |\n> |-|-|\n> | a.py | {'long ' * 9}|\n> | b.py | |")
    assert part.text == f"File: a.py\n\n• Why: {'long ' * 8}long\n\nFile: b.py\n\n• Why: –"


def test_a_table_in_a_code_block_is_left_alone():
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    assert spans(render(code_block(table)), "pre") == [table]


def test_blank_text_gives_no_parts():
    assert render(" \n\u200b\t") == []


@settings(deadline=None, max_examples=150, database=None)
@given(markdown, st.sampled_from([1, 1, 25]))
def test_any_markdown_is_accepted_with_its_words(source, times):
    source *= times
    parts = render(source)
    for part in parts:
        shown(part)
    kept = "".join(f"{part.text}{part.markup}" for part in parts)
    assert all(kept.count(char) >= source.count(char) for char in "Z😀é")


@settings(deadline=None, max_examples=100, database=None)
@given(
    st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]) | st.just("\n")),
    st.integers(1, 200),
)
def test_splitting_code_loses_no_character(text, times):
    text = f"x{text.replace('⠀', '')}" * times
    assert solid("".join(spans(render(code_block(text)), "pre"))) == solid(text)


@settings(deadline=None, max_examples=100, database=None)
@given(markdown)
def test_escaped_text_is_shown_as_it_was(text):
    text = re.sub(r"(?m)^ +", "", text)  # Indentation makes a code block, where nothing is escaped.
    assert solid("".join(part.text for part in render(escape(text)))) == solid(text)


def solid(text: str) -> str:
    return "".join(text.split())
