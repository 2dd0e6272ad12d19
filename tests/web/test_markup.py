"""Markdown as a page gets it. What people approve must read as it was written."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.web.markup import tree


def elements(nodes):
    for node in nodes:
        if isinstance(node, dict):
            yield node
            yield from elements(node["children"])


def text(nodes):
    return "".join(node if isinstance(node, str) else text(node["children"]) for node in nodes)


def shown(markdown):
    nodes = tree(markdown)
    return [(e["tag"], text(e["children"])) for e in elements(nodes)]


def test_a_fenced_command_under_a_list_item_is_whole():
    plan = "3. Clean up:\n   ```sh\n   rm -rf build/**/tmp/**\n   ```\n7. Done"
    assert ("pre", "rm -rf build/**/tmp/**") in shown(plan)
    assert [e["value"] for e in elements(tree(plan)) if e["tag"] == "li"] == [3, 7]


def test_a_list_says_which_marker_it_has():
    assert [element["info"] for element in tree("+ added\n- removed")] == ["+", "-"]


def test_tables_headings_and_quotes_are_elements():
    found = shown("## Plan\n\n> careful\n\n| a | b |\n|---|--:|\n| 1 | ~~2~~ |")
    assert {("h2", "Plan"), ("blockquote", "careful"), ("th", "b"), ("s", "2")} <= set(found)


@pytest.mark.parametrize(
    "typed",
    [
        "rm -rf build/**/tmp/** and __init__.py",
        "<img src=x onerror=alert(1)> &amp;",
        "[link](javascript:alert(3)) handlers[0](event)",
        '[a](https://example.org "and more")',
        "| step | command |\n|---|---|\n| 1 | `ls | xargs rm` |",
        "> " * 60 + "deep",
    ],
)
def test_what_is_no_plain_markup_stays_as_it_was_typed(typed):
    assert text(tree(typed)) == typed
    assert all("href" not in element for element in elements(tree(typed)))


PIECES = [*"*_`|[]()!#>~\\ \n", "\n\n", "```", "- ", "\n|-|-|\n", "](http://", ": ", "    "]


@given(st.lists(st.sampled_from([*PIECES, "word", "word"]), max_size=30))
def test_no_word_is_lost(pieces):
    typed = "".join(pieces)
    assert len(re.findall("word", str(tree(typed)))) >= typed.count("word")
