import pytest

from gateway.sessions.files import safe_name


@pytest.mark.parametrize(
    "name", ["रिपोर्ट.txt", "ใบแจ้งหนี้.txt", "نامه\u200cها.pdf", "📈.png", "ก" * 70]
)
def test_a_name_in_any_script_is_kept(name):
    assert safe_name(name) == name


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("re\u0301sume\u0301.txt", "résumé.txt"),
        ("..\\a/-b $(c)\n\u202e].txt", "b_c_.txt"),
        ("..", "file"),
        ("始" + "長" * 200 + ".csv", "始" + "長" * 77 + ".csv"),
        ("a." + "b" * 300, "a." + "b" * 238),
    ],
)
def test_a_name_is_made_safe_and_cut_at_its_end(name, safe):
    assert safe_name(name) == safe
