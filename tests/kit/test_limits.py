"""Text and buttons that have to fit somewhere."""

import pytest

from gateway.api import Button, previews


@pytest.mark.parametrize(
    "text, line",
    [
        (" a\n\tb  c ", "a b c"),
        ("a b cd", "a b …"),
        ("a\n" * 1000, "a a …"),
        ("a" + " " * 1000 + "b", "a b"),
        (" \n", ""),
    ],
    ids=["exact", "one over", "many words", "wide gap", "blank"],
)
def test_one_line_is_cut_only_where_its_words_pass_the_limit(text, line):
    assert previews.one_line(text, 5) == line


def test_a_button_is_measured_in_bytes():
    assert Button("Go", "é" * 32).fits
    assert not Button("Go", "é" * 32 + "a").fits
