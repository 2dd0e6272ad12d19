"""Markdown for a place that shows no formatting. Marks are kept only where they carry meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.kit.markdown_parser import is_language, parse_markdown
from gateway.kit.splitting import encodable
from gateway.kit.tables import reflow_tables

if TYPE_CHECKING:
    from markdown_it.token import Token

_RULE = "─" * 12  # A phone's bubble is little wider than this.
_BULLETS = ("• ", "◦ ")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_ADDRESS = r"https?://[^\s<>]+"


def plain_text(markdown: str) -> str:
    """Code stays as it was typed, between two lines, and a link's address follows its words.

    A table becomes a short list for each row, since columns need a fixed-width font.
    """
    source = reflow_tables(encodable(markdown), grid=False)
    writer = _Writer(source.rstrip().split("\n"))
    for token in parse_markdown(source) or ():
        writer.block(token)
    text = "\n".join(writer.lines)
    return (text if text.strip() else source).strip("\n")


@dataclass
class _Margin:
    """What a list's item or a quote puts before its `next` line, and before `later` ones."""

    next: str
    later: str


class _Writer:
    """Collects the lines of a stream of Markdown tokens."""

    def __init__(self, source: Sequence[str]) -> None:
        self.lines: list[str] = []
        self._source = source
        self._margins: list[_Margin] = []
        self._start = 0  #: The line of the source on which the latest block began.
        self._in_heading = self._after_heading = False

    def block(self, token: Token) -> None:
        if token.map and token.map[0] > self._start:
            self._start = token.map[0]
            if self._needs_gap(token):
                self.lines.append("".join(margin.later for margin in self._margins).rstrip())
        match token.type:
            case "heading_open" | "heading_close":
                self._in_heading = token.nesting > 0
            case "blockquote_open":
                self._margins.append(_Margin("│ ", "│ "))
            case "list_item_open":
                bullet = _BULLETS[any(margin.later.isspace() for margin in self._margins)]
                marker = f"{token.info}{token.markup} " if token.info else bullet
                self._margins.append(_Margin(marker, "   "))
            case "blockquote_close" | "list_item_close":
                self._show_markers()
                self._margins.pop()
            case "inline":
                self._prose(token.children or ())
            case "fence" | "code_block":
                self._code(token.info.strip(), token.content.removesuffix("\n"))
            case "hr":
                self._write("———")

    def _needs_gap(self, token: Token) -> bool:
        """As in the source, except that a heading and code stay close to what they belong to."""
        if not self.lines:
            return False
        if token.type == "heading_open" or self.lines[-1] == _RULE:
            return True
        if self._after_heading or token.type in ("fence", "code_block"):
            return False
        return not "".join(self._source[self._start - 1 : self._start]).strip(" \t>")

    def _prose(self, tokens: Sequence[Token]) -> None:
        text, margins = _inline(tokens), self._margins
        may_head = not margins and self._start + 1 < len(self._source)
        if self._in_heading or (may_head and _begins_with_bold_line(tokens)):
            text = f"■ {text}"
        elif margins and margins[-1].next in _BULLETS and text[:4] in _BOXES:
            margins[-1].next, text = _BOXES[text[:4]], text[4:]
        self._write(text)
        self._after_heading = self._in_heading

    def _code(self, info: str, code: str) -> None:
        """Without a margin, so that it can be copied."""
        if info and not (code.strip() and is_language(info)):
            self._write(info)
        if code.strip():
            self._show_markers()
            self.lines += [_RULE, code, _RULE]
            self._after_heading = False

    def _show_markers(self) -> None:
        """For an item that has no words to put behind its marker."""
        if any(margin.next != margin.later for margin in self._margins):
            self._write("")

    def _write(self, text: str) -> None:
        for line in text.split("\n"):
            self.lines.append(("".join(margin.next for margin in self._margins) + line).rstrip())
            for margin in self._margins:
                margin.next = margin.later
        self._after_heading = False


def _begins_with_bold_line(tokens: Sequence[Token]) -> bool:
    outer = [t.type for t in tokens if t.level == 0 and (t.content or t.type != "text")]
    return outer[:2] == ["strong_open", "strong_close"] and outer[2:3] in ([], ["softbreak"])


def _inline(tokens: Sequence[Token]) -> str:
    text, link, start = "", None, 0
    for token in tokens:
        match token.type:
            case "link_open":
                link, start = token, len(text)
            case "link_close" if link:
                text = _with_link(text[:start], text[start:], link)
            case "code_inline":  # An app would take a mark for a part of the address.
                is_address = re.fullmatch(_ADDRESS, token.content)
                text += token.content if is_address else f"`{token.content}`"
            case "s_open" | "s_close":
                text += "~"
            case "softbreak" | "hardbreak":
                text += "\n"
            case _:
                text += re.sub(f"<({_ADDRESS})>", r"\1", token.content)
    return text


def _with_link(before: str, label: str, link: Token) -> str:
    target = str(link.attrs["href"])
    title = f' "{link.attrs["title"]}"' if "title" in link.attrs else ""
    if not target or re.search(r"\w!?\Z", before[-2:], re.ASCII):  # Code, such as `calls[0](x)`.
        return f"{before}[{label}]({target}{title})"
    if before[-2:].lstrip() == "!":  # A picture.
        before = before[:-1]
    if label.strip("` ") in ("", target):
        return f"{before}{target}{title}"
    return f"{before}{label} ({target}{title})"
