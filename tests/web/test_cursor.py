"""Following a text that grows, is replaced, and is picked up again elsewhere."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.web.cursor import Cursor
from gateway.web.responses import HttpError

texts = st.text("ab é😀\n", max_size=8)


@given(st.lists(st.tuples(texts, st.booleans(), st.booleans()), max_size=8), texts)
def test_the_deltas_since_the_last_reset_are_the_answer(steps, ending):
    cursor, shown, text = Cursor(""), "", ""
    for number, (more, afresh, reconnect) in enumerate([*steps, (ending, False, True)]):
        text = more if afresh else text + more
        cursor = Cursor(cursor.position) if reconnect else cursor
        for event, data in cursor.advance(text, final=number == len(steps)):
            shown = "" if event == "reset" else shown + data["text"]
    assert shown == text.strip()


def test_a_replay_that_is_still_behind_the_caller_repeats_nothing():
    before = Cursor("")
    list(before.advance("one two"))
    cursor = Cursor(before.position)
    assert [*cursor.advance(""), *cursor.advance("one"), *cursor.advance("one two")] == []
    assert list(cursor.advance("one two three")) == [("delta", {"text": " three"})]


def test_a_new_block_of_text_replaces_the_last():
    cursor = Cursor("")
    list(cursor.advance("Let me have a look."))
    assert list(cursor.advance("Done")) == [("reset", {}), ("delta", {"text": "Done"})]


@pytest.mark.parametrize("position", ["7", "-1-00000000", "9" * 5000 + "-00000000", "٣-00000000"])
def test_an_id_from_elsewhere_is_refused(position):
    with pytest.raises(HttpError, match="Last-Event-ID"):
        Cursor(position)
