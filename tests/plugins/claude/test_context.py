"""The answer to /context."""

from gateway_claude.context import shortened

HEADER = "| Skill | Source | Tokens |\n|---|---|---|\n"


def test_of_a_long_table_only_the_largest_rows_stay():
    counts = ["< 20", "~480", "1.2k", "90", "900"]
    rows = "".join(f"| s{n} | User | {count} |\n" for n, count in enumerate(counts))
    assert shortened(f"### Skills\n\n{HEADER}{rows}\nEnd").splitlines() == [
        "### Skills",
        "",
        "- s2 · User · 1.2k",
        "- s4 · User · 900",
        "- s1 · User · ~480",
        "- and 2 smaller",
        "",
        "End",
    ]


def test_a_table_of_another_form_stays_as_it_is():
    for table in (f"{HEADER}| a|b | User | 1 |", "| Name | Size |\n|---|---|\n| a | 1 |"):
        assert shortened(table) == table
