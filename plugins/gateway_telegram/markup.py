"""Markdown as plain text plus spans of formatting, which is how Telegram takes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markdown_it.token import Token

from gateway.api import is_language, parse_markdown, reflow_tables

_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strikethrough"}
#: Telegram refuses a link to anything but a public-looking host.
_LINKABLE = re.compile(
    r"https?://(?:(?:[a-z0-9][a-z0-9-]*\.)+[a-z]{2,}|(?:\d{1,3}\.){3}\d{1,3})"
    r"(?::[1-9]\d{0,3})?(?:[/?#]\S{0,1900})?",
    re.IGNORECASE,
)


class Style(NamedTuple):
    type: str  #: A Telegram entity type.
    detail: str = ""  #: A link's target, or a code block's language.


@dataclass
class Span:
    style: Style
    start: int
    end: int


def styled(markdown: str) -> tuple[str, list[Span]]:
    """The text to show, and its spans in order of their start, measured in code points."""
    if (tokens := parse_markdown(reflow_tables(markdown))) is None:
        return markdown, []
    writer = _Writer()
    for token in tokens:
        writer.block(token)
    text = "".join(writer.pieces)
    return (text, writer.spans) if text.strip() else (markdown, [])


class _Writer:
    """Collects the text and the spans of a stream of Markdown tokens."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.spans: list[Span] = []
        self._length = 0
        self._active: list[Style] = []
        self._latest: dict[Style, Span] = {}
        self._lists = 0
        self._gap = 0  #: Line breaks owed before the next text.

    def block(self, token: Token) -> None:
        match token.type:
            case "inline":
                self._inline(token.children or ())
            case "paragraph_close":
                self._break(1 if token.hidden else 2)
            case "heading_open":
                self._active.append(Style("bold"))
            case "blockquote_open":
                self._active.append(Style("blockquote"))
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
        if not (content.strip() and is_language(info)):
            self._write(info)
            self._break(1)
            info = ""
        self._write(content, Style("pre", info))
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
                self._write(token.content, Style("code"))
            elif token.type in ("softbreak", "hardbreak"):
                self._write("\n" + "   " * self._lists)
            else:
                self._write(token.content)
            previous = token.content[-1:]

    def _open(self, token: Token, inside: Token, after_word: bool) -> str:
        """Begin emphasis or a link, and return the text that ends it."""
        if token.type != "link_open":
            self._active.append(Style(_EMPHASIS[token.tag]))
            return ""
        target = str(token.attrs["href"])
        title = f' "{token.attrs["title"]}"' if "title" in token.attrs else ""
        labelled = inside.nesting >= 0 and not inside.content.isspace()
        if labelled and _LINKABLE.fullmatch(target):
            self._active.append(Style("text_link", target))
            return title
        if after_word or not target:
            self._write("[")
            return f"]({target}{title})"
        return f" ({target}{title})"

    def _break(self, lines: int) -> None:
        self._gap = max(self._gap, lines)

    def _write(self, text: str, code: Style | None = None) -> None:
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
                self._latest[style] = Span(style, start, end)
                self.spans.append(self._latest[style])
        self.pieces.append(gap + text)
        self._length, self._gap = end, 0

    def _styles(self, code: Style | None) -> list[Style]:
        """Telegram lets code sit in a quote, and share its text with nothing else."""
        styles = list(dict.fromkeys(self._active))
        if code is None or any(style.type == "text_link" for style in styles):
            return styles
        return [*(style for style in styles if style.type == "blockquote"), code]
