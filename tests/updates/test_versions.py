import pytest

from gateway.builtin.updates.versions import is_newer, parse


@pytest.mark.parametrize(
    ("output", "prefix", "version"),
    [
        ("2.1.358 (Claude Code)\n", "", "2.1.358"),
        ("\n1.0.0-beta.2+abc built today", "", "1.0.0-beta.2+abc"),
        ("1.2rc1.", "", "1.2rc1"),
        ("tool-cli 0.46.0", "tool-cli", "0.46.0"),
        ("tool-cli 0.46.0", "", None),
        ("needs Node 20.1.0", "tool-cli ", None),
        ("404 Not Found", "", None),
        ("1" * 10**6, "", None),
        ("", "", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_version_is_the_number_that_the_output_starts_with(output, prefix, version):
    assert parse(output, prefix) == version


@pytest.mark.parametrize(
    "ascending",
    [
        ["0.9", "0.10.0", "1.0.0.dev1", "1.0.0rc2", "1.0.0rc10", "1.0.0", "1.0.0.post1"],
        ["1.0.0-1", "1.0.0-alpha", "1.0.0-alpha.2", "1.0.0-alpha.10", "1.0.0-nightly.1", "1.0.0"],
        ["1.0.0", "1.0.1x", "1.0.2"],
    ],
)
def test_an_update_is_strictly_newer_in_version_order(ascending):
    for i, one in enumerate(ascending):
        assert [is_newer(one, other) for other in ascending] == [
            i > j for j in range(len(ascending))
        ]


def test_an_unknown_version_or_another_build_is_no_update():
    for pair in [(None, "1.0"), ("1.0", None), ("1.0+b", "1.0+a"), ("1.0.0", "1.0")]:
        assert not is_newer(*pair)
