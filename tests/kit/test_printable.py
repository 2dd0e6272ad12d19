from gateway.api import printable

TEXT = "é\t\x1b[2J\x9b\ud83d\n\u202e"


def test_control_characters_are_replaced_and_layout_stays():
    assert printable(TEXT) == "é\t\ufffd[2J\ufffd\ufffd\n\u202e"
    assert printable(TEXT, "") == "é\t[2J\n\u202e"


def test_strictly_only_one_visible_line_is_left():
    assert printable(TEXT, "_", strict=True) == "é__[2J____"
