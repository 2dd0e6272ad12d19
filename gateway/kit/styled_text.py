"""Markdown as plain text plus spans of formatting."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gateway.kit.markdown_parser import parse_markdown
from gateway.kit.splitting import encodable
from gateway.kit.tables import reflow_tables

if TYPE_CHECKING:
    from markdown_it.token import Token

_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_LANGUAGE = re.compile(r"[\w+#.-]{0,32}")


class TextStyle(NamedTuple):
    """One kind of formatting."""

    type: str  #: bold, italic, strikethrough, code, pre, blockquote or text_link.
    detail: str = ""  #: A link's target, or a code block's language.


@dataclass
class TextSpan:
    """The code points from `start` to before `end` have this `style`."""

    style: TextStyle
    start: int
    end: int


def styled_text(
    markdown: str, linkable: Callable[[str], object] = lambda _: False
) -> tuple[str, list[TextSpan]]:
    """The text to show, and its spans in order of their start.

    A link is a span if its target is `linkable`. Any other target is spelt out in the text.
    """
    markdown = encodable(markdown)
    if (tokens := parse_markdown(reflow_tables(markdown))) is None:
        return markdown, []
    writer = _Writer(linkable)
    for token in tokens:
        writer.block(token)
    text = "".join(writer.pieces)
    return (text, writer.spans) if text.strip() else (markdown, [])


class _Writer:
    """Collects the text and the spans of a stream of Markdown tokens."""

    def __init__(self, linkable: Callable[[str], object]) -> None:
        self._linkable = linkable
        self.pieces: list[str] = []
        self.spans: list[TextSpan] = []
        self._length = 0
        self._active: list[TextStyle] = []
        self._latest: dict[TextStyle, TextSpan] = {}
        self._lists = 0
        self._gap = 0  #: Line breaks owed before the next text.

    def block(self, token: Token) -> None:
        match token.type:
            case "inline":
                self._inline(token.children or ())
            case "paragraph_close":
                self._break(1 if token.hidden else 2)
            case "heading_open":
                self._active.append(TextStyle("bold"))
            case "blockquote_open":
                self._active.append(TextStyle("blockquote"))
            case "heading_close" | "blockquote_close":
                self._active.pop()
                self._break(2)
            case "bullet_list_open" | "ordered_list_open":
                self._lists += 1
            case "bullet_list_close" | "ordered_list_close":
                self._lists -= 1
                self._break(1 if self._lists else 2)
            case "list_item_open":
                marker = token.info + token.markup if token.info else "•"
                self._write(f"{'   ' * (self._lists - 1)}{marker} ")
            case "list_item_close":
                self._break(1)
            case "fence" | "code_block":
                self._code_block(token.info.strip(), token.content.removesuffix("\n"))
            case "hr":
                self._write("———")
                self._break(2)

    def _code_block(self, info: str, content: str) -> None:
        if not (content.strip() and _LANGUAGE.fullmatch(info)):
            self._write(info)
            self._break(1)
            info = ""
        self._write(content, TextStyle("pre", info))
        self._break(2)

    def _inline(self, tokens: Sequence[Token]) -> None:
        closers: list[tuple[int, str]] = []  # The styles to keep, and the text to add.
        previous = ""
        for index, token in enumerate(tokens):
            if token.nesting > 0:
                depth, after_word = len(self._active), previous.isascii() and previous.isalnum()
                closers.append((depth, self._open(token, tokens[index + 1], after_word)))
            elif token.nesting < 0:
                depth, text = closers.pop()
                del self._active[depth:]
                self._write(text)
            elif token.type == "code_inline":
                self._write(token.content, TextStyle("code"))
            elif token.type in ("softbreak", "hardbreak"):
                self._write("\n" + "   " * self._lists)
            else:
                self._write(token.content)
            previous = token.content[-1:]

    def _open(self, token: Token, inside: Token, after_word: bool) -> str:
        """Begin emphasis or a link, and return the text that ends it."""
        if token.type != "link_open":
            self._active.append(TextStyle(_EMPHASIS[token.tag]))
            return ""
        target = str(token.attrs["href"])
        title = f' "{token.attrs["title"]}"' if "title" in token.attrs else ""
        labelled = inside.nesting >= 0 and not inside.content.isspace()
        if labelled and self._linkable(target):
            self._active.append(TextStyle("text_link", target))
            return title
        if after_word or not target:
            self._write("[")
            return f"]({target}{title})"
        return f" ({target}{title})"

    def _break(self, lines: int) -> None:
        self._gap = max(self._gap, lines)

    def _write(self, text: str, code: TextStyle | None = None) -> None:
        if not text:
            return
        gap = "\n" * self._gap if self._length else ""
        start = self._length + len(gap)
        end = start + len(text)
        for style in self._styles(code):
            span = self._latest.get(style)
            joins = self._length if style.type == "blockquote" else start
            if span and span.end == joins:
                span.end = end
            else:
                self._latest[style] = TextSpan(style, start, end)
                self.spans.append(self._latest[style])
        self.pieces.append(gap + text)
        self._length, self._gap = end, 0

    def _styles(self, code: TextStyle | None) -> list[TextStyle]:
        """Code may sit in a quote, and shares its text with nothing else."""
        styles = list(dict.fromkeys(self._active))
        if code is None or any(style.type == "text_link" for style in styles):
            return styles
        return [*(style for style in styles if style.type == "blockquote"), code]
