import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import plain_text

RULE = "─" * 12
CASES = {
    "headings": (
        "# Title\n\nText\n## With `code`\n\n- a\n### Last",
        "■ Title\nText\n\n■ With `code`\n• a\n\n■ Last",
    ),
    "bold lines": ("**Plan**\nDo **it**.\n\n**Done.**\n", "■ Plan\nDo it.\n\nDone."),
    "marks": ("*a* ~~b~~ `c` __init__ 2*3*4", "a ~b~ `c` __init__ 2*3*4"),
    "nested lists": (
        "Steps:\n1. a\n   - b\n     more\n2. c\n\n   then",
        "Steps:\n1. a\n   ◦ b\n      more\n2. c\n\n   then",
    ),
    "tasks": ("- [ ] a\n- [x] b\n-", "☐ a\n☑ b\n•"),
    "code in a list": (
        "1. Run:\n\n   ```sh\n   if a:\n     b\n   ```\n2. Look",
        f"1. Run:\n{RULE}\nif a:\n  b\n{RULE}\n\n2. Look",
    ),
    "code in a quote": (
        "> a\n>\n> b\n> ```\n> x\n>   y\n> ```",
        f"│ a\n│\n│ b\n{RULE}\nx\n  y\n{RULE}",
    ),
    "code alone": ("```\n**a**\n\n# b\n```", f"{RULE}\n**a**\n\n# b\n{RULE}"),
    "words after a fence": ("```not a language\nx\n```", f"not a language\n{RULE}\nx\n{RULE}"),
    "table": (
        "| File | Change |\n|---|---|\n| a | fixed |\n| b | new |",
        "File: a\n• Change: fixed\n\nFile: b\n• Change: new",
    ),
    "links": (
        "[docs](https://a.org) ![plot](https://b.org) [https://c.org](https://c.org)",
        "docs (https://a.org) plot (https://b.org) https://c.org",
    ),
    "addresses": ("<https://a.org> `https://b.org`", "https://a.org https://b.org"),
    "code that looks like a link": ("calls[0](x) vec![1](y)", "calls[0](x) vec![1](y)"),
    "only markup": ("```\n```", "```\n```"),
    "nested too deeply": ("> " * 50 + "a", "> " * 50 + "a"),
    "not encodable": ("a\ud83d", "a\ufffd"),
}
PIECES = [
    "\n",
    "\n\n",
    " ",
    "   ",
    "- ",
    "1. ",
    "> ",
    "# ",
    "**",
    "`",
    "\n```\n",
    "|",
    "|-|",
    "[",
    "](",
]


@pytest.mark.parametrize(("markdown", "text"), CASES.values(), ids=CASES)
def test_markdown_reads_well_without_formatting(markdown, text):
    assert plain_text(markdown) == text


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, ")", "語!?"]), max_size=30).map("".join))
def test_no_word_is_lost(markdown):
    numbers = iter(range(30))
    markdown = re.sub("語", lambda _: f"語{next(numbers)}", markdown)
    assert set(re.findall(r"語\d+", plain_text(markdown))) == set(re.findall(r"語\d+", markdown))
