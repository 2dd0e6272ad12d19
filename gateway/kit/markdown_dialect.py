"""Markdown for platforms that render it themselves, each in its own way, cut into messages.

Most text passes unchanged. They know only one fence, three backticks, which closes wherever three
backticks next appear.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from gateway.contract.messages import Part
from gateway.kit.emphasis import escape_stray_emphasis
from gateway.kit.markdown_parser import is_language
from gateway.kit.splitting import encodable, split_point, utf16_length
from gateway.kit.tables import reflow_tables

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_CODE_SPAN = r"(?<!`)(?P<ticks>`{1,9})(?!`)[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`)"
_FIRST_RULES: Mapping[str, Callable[[str], str]] = {
    _CODE_SPAN: str,
    # An escape's backslash would be taken for part of the address.
    r"https?://[^\s<`]+": lambda url: re.sub(r"\\([_*~&|\[\]])", r"\1", url),
    r"\\(?=\n)": lambda _: "",
}
_LAST_RULES: Mapping[str, Callable[[str], str]] = {r"\\.": str, r"&[a-z]{2,4};": str}


class _Block(NamedTuple):
    """Prose, or code with the fences that each of its pieces is put between."""

    text: str
    opening: str = ""
    closing: str = ""


class MarkdownDialect:
    """Renders messages of at most `limit` UTF-16 code units. A long code block is reopened in each.

    `rules` rewrite the prose, outside code and addresses: each key is a regular expression, and its
    value gives the text that replaces a match.
    """

    def __init__(self, limit: int, rules: Mapping[str, Callable[[str], str]]) -> None:
        rules = {**_FIRST_RULES, **rules, **_LAST_RULES}
        self._limit = limit
        self._rewrites = {f"rule{number}": rewrite for number, rewrite in enumerate(rules.values())}
        groups = (f"(?P<{name}>{found})" for name, found in zip(self._rewrites, rules, strict=True))
        self._markup = re.compile("|".join(groups), re.MULTILINE)

    def render(self, markdown: str) -> list[Part]:
        """For `Channel.render`."""
        markdown = reflow_tables(encodable(markdown))
        messages = self._pack(self._blocks(markdown))
        messages = messages or self._pack(iter([_Block(self._prose(markdown))]))
        return [Part(message) for message in messages]

    def _blocks(self, markdown: str) -> Iterator[_Block]:
        lines, done = markdown.split("\n"), 0
        for token in _parser().parse(markdown):
            if token.type not in ("fence", "code_block") or not token.map:
                continue
            start, end = token.map
            info, code = token.info.strip(), token.content.removesuffix("\n")
            before = lines[done:start]
            if marker := re.match(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)+(?=```|~~~)", lines[start]):
                before.append(marker[0] if token.type == "fence" else "")
            if not (code.strip() and is_language(info)):
                before, info = [*before, info], ""
            yield _Block(self._prose("\n".join(before)))
            yield _Block(re.sub(r"``(?=`)", "``\u200b", code), f"```{info}\n", "\n```")
            done = end
        yield _Block(self._prose("\n".join(lines[done:])))

    def _prose(self, text: str) -> str:
        def rewrite(match: re.Match[str]) -> str:
            return self._rewrites[str(match.lastgroup)](match[0])

        return self._markup.sub(rewrite, escape_stray_emphasis(text)).strip("\n")

    def _pack(self, blocks: Iterator[_Block]) -> list[str]:
        """Fill messages in order. A block is cut only if no message could hold it whole."""
        messages: list[str] = []
        current = ""
        for text, opening, closing in blocks:
            frame, start = len(opening) + len(closing), 0
            while start < len(text):
                room = self._limit - frame - (utf16_length(current) + 1 if current else 0)
                end = split_point(text, max(room, 0), start=start)
                fits_alone = split_point(text, self._limit - frame, start=start) == len(text)
                if end < len(text) and current and (fits_alone or room < self._limit // 4):
                    messages.append(current)
                    current = ""
                    continue
                if end < len(text) and not opening:
                    end = self._outside_markup(text, start, end)
                if piece := text[start:end].strip("\n").rstrip():
                    current += ("\n" if current else "") + opening + piece + closing
                if end < len(text) and current:
                    messages.append(current)
                    current = ""
                start = end
        return [*messages, current] if current else messages

    def _outside_markup(self, prose: str, start: int, end: int) -> int:
        """`end`, moved back if it lies inside an escape, an entity, a code span or an address."""
        for match in self._markup.finditer(prose, start, end + self._limit):
            if start < match.start() < end < match.end():
                return match.start()
        return end


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # Slow to import, and `gateway.api` must not be.

    parser = MarkdownIt("commonmark", {"html": False}).disable("inline")
    parser.parse("x")  # Rules are compiled on first use, which two threads must not race for.
    return parser
