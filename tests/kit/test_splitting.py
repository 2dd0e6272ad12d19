import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import split_point, utf16_length
from gateway.kit.splitting import split_text

PIECES = ["a", "word", "😀", "\ud83d", " ", ". ", "\n", "\n\n"]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("0123456789\n\na\nb. c d e f", "0123456789\n\n"),
        ("0123456789\na. b c d e f g", "0123456789\n"),
        ("0123456789. a b c d e f g", "0123456789. "),
        ("0123456789 abcdefghijklm", "0123456789 "),
        ("0\n\n3456789abcdefghijklm", "0\n\n3456789abcdefghij"),
        ("a" + "😀" * 10, "a" + "😀" * 9),
        ("0123456789 fits", "0123456789 fits"),
    ],
)
def test_a_part_ends_at_the_best_boundary_in_its_second_half(text, first):
    assert split_text(text, 20)[0] == first


def test_a_split_point_is_an_index_into_the_whole_text_and_respects_stop():
    text = "skip this: one two three four"
    assert split_point(text, 100, start=11) == len(text)
    assert text[11 : split_point(text, 100, start=11, stop=21)] == "one two "


def test_a_limit_that_no_emoji_fits_is_refused():
    with pytest.raises(ValueError, match="too small"):
        split_text("😀", 1)


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(2, 30))
def test_parts_fit_and_lose_nothing_but_white_space(text, limit):
    parts = split_text(text, limit)
    assert all(part.strip() and utf16_length(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())
