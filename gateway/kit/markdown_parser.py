"""The one way in which Markdown is parsed for showing.

Agents write code in their prose, so the dialect errs towards showing what was typed: there is no
HTML, and `__init__` and `COUNT(*)` stay as they are.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from gateway.kit.emphasis import escape_stray_emphasis

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token

_MAX_NESTING = 40


def parse_markdown(markdown: str, *, tables: bool = False) -> list[Token] | None:
    """markdown-it's tokens; None if the text is nested so deeply that some of it would be lost.

    Link targets are as they were written, and unchecked. Without `tables`, a table is prose.
    """
    tokens = _parser(tables).parse(markdown)
    return None if any(token.level >= _MAX_NESTING - 1 for token in tokens) else tokens


def is_language(info: str) -> bool:
    """Whether a fence's info string is empty or names a language. Anything else is to be shown."""
    return bool(re.fullmatch(r"[\w+#.-]{0,32}", info, re.ASCII))


@cache
def _parser(tables: bool) -> MarkdownIt:
    from markdown_it import MarkdownIt  # Slow to import, and `gateway.api` must not be.
    from markdown_it.rules_block import list_block

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return True

        def normalizeLink(self, url: str) -> str:
            return url

    def list_but_no_crontab(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        is_crontab = state.src.startswith(("* * ", "* */"), state.bMarks[line] + state.tShift[line])
        return not is_crontab and list_block(state, line, end, silent)

    parser = Parser("commonmark", {"html": False, "maxNesting": _MAX_NESTING})
    parser.enable(["strikethrough", "table"] if tables else "strikethrough")
    parser.disable(["autolink", "entity", "image", "reference"])
    parser.block.ruler.at("list", list_but_no_crontab, {"alt": ["paragraph", "blockquote"]})
    parser.core.ruler.before("inline", "escape_prose", _escape_prose)
    parser.parse("x")  # Rules are compiled on first use, which two threads must not race for.
    return parser


def _escape_prose(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "inline":
            token.content = escape_stray_emphasis(token.content)
