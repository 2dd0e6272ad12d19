"""Text outside backticks keeps its characters on every platform, and emphasis still works."""

import re

import pytest

from gateway.api import Part
from gateway_discord.render import render as for_discord
from gateway_telegram.render import render as for_telegram

LITERAL = [
    "SELECT COUNT(*), MAX(id), COUNT(*) FROM t",
    "src/*/tests/*/data and src/**/a/**/b",
    "**/node_modules/** and *.py,*.js or test_*",
    "https://example.com/d/1a-_Bc9_-x/edit and https://example.com/(_a_)/b",
    "__init__.py, __main__ and _private_name",
    "2*3*4, 2**3**4, 2 ** 3 ** 4 and (a+b)*(c+d)*(e+f)",
    "f(*args, **kwargs) and g(*args, **kwargs)",
    'allow "*" or "*", /* why */ and a.*b.*',
    "*_test.go and test_*.py, or log_*_old and log_*.txt",
    "/tmp/_a_/b and größe*höhe*tiefe",
]


@pytest.mark.parametrize("text", LITERAL)
def test_telegram_shows_it_as_typed(text):
    assert for_telegram(text) == [Part(text)]


@pytest.mark.parametrize("text", LITERAL)
def test_discord_is_left_nothing_to_take_for_emphasis(text):
    (part,) = for_discord(text)
    assert part.text.replace("\\", "") == text
    assert re.findall(r"https://\S+", part.text) == re.findall(r"https://\S+", text)
    assert not re.findall(r"[*_]", re.sub(r"https://\S+|\\.|[a-z]_[a-z]", "", part.text))


@pytest.mark.parametrize(
    ("text", "styled"),
    [
        ("**bold**, *it* and _it_.", ["bold", "it", "it"]),
        ("***both*** (*aside*) “*quoted*”", ["both", "both", "aside", "quoted"]),
        ("**Note:** **.env**, **src/** and **/help**", ["Note:", ".env", "src/", "/help"]),
        ("**yes**/**no**, non-**bold** **API**s", ["yes", "no", "bold", "API"]),
        ("**a *b* c** **_d_**", ["a b c", "b", "d", "d"]),
        ("这是**重点**内容", ["重点"]),
        ("**https://a.org/x_y** *two\nlines*", ["https://a.org/x_y", "two\nlines"]),
        ("* one *a*\n* `*b*_c_`", ["a", "*b*_c_"]),
    ],
)
def test_emphasis_works(text, styled):
    (part,) = for_telegram(text)
    assert [part.text[e["offset"] :][: e["length"]] for e in part.markup] == styled
    assert for_discord(text) == [Part(text)]


def test_code_keeps_its_characters_inside_emphasis():
    text = "**COUNT(*) in __init__.py**"
    shown = "COUNT(*) in __init__.py"
    assert for_telegram(text) == [Part(shown, [{"type": "bold", "offset": 0, "length": 23}])]
    assert for_discord(text) == [Part(r"**COUNT(\*) in \_\_init\_\_.py**")]


def test_emphasis_does_not_reach_into_the_next_item():
    assert for_discord("- *a\n- b*\n\n*c\n\nd*") == [Part("- \\*a\n- b\\*\n\n\\*c\n\nd\\*")]


def test_a_backslash_stays_unless_it_escapes_markup():
    text = r"\d+\.\d+, \(x\) and \$HOME, but \*this\*"
    assert for_telegram(text) == [Part(r"\d+\.\d+, \(x\) and \$HOME, but *this*")]
    assert for_discord(text) == [Part(r"\d+\\.\d+, \\(x\\) and \\$HOME, but \*this\*")]


@pytest.mark.parametrize("text", ["src/**/a/**/b", "2**3**4", "**/dist/**", "COUNT(*)"])
def test_a_table_keeps_the_characters_of_its_cells(text):
    table = f"| {text} | **b** |\n|---|---|\n| {text} | 1 |"
    (telegram,), (discord,) = for_telegram(table), for_discord(table)
    assert telegram.text.count(text) == discord.text.replace("\\", "").count(text) == 2


@pytest.mark.parametrize("line", ["* * * * * backup.sh", "* * * * 1-5 backup.sh"])
def test_a_crontab_line_is_no_list(line):
    text = f"Add this:\n{line}"
    assert for_telegram(text) == [Part(text)]
    assert for_discord(text) == [Part(f"Add this:\n\\{line}")]
    assert for_telegram(f"```\n{line}\n```")[0].text == line
