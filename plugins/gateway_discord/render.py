"""CommonMark in Discord's dialect, cut into messages.

Discord renders Markdown itself and honours backslash escapes, so most text passes unchanged. It
knows only one fence, three backticks, which closes wherever three backticks next appear.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from gateway.api import Part, escape_stray_emphasis, reflow_tables, split_point, utf16_length

REPEAT_MARK = "-# (possibly a repeat)"

_MAX_UNITS = 2000 - len(f"\n{REPEAT_MARK}")
_LANGUAGE = re.compile(r"[\w+#.-]{0,32}", re.ASCII)
_PROSE = re.compile(
    r"""
    (?P<code>(?<!`)(?P<ticks>`{1,9})(?!`)[^\n]{1,2000}?(?<!`)(?P=ticks)(?!`))
    | (?P<url>https?://[^\s<`]+)
    | (?P<line_break>\\(?=\n))
    | (?P<escape>\\.)
    | (?P<heading>^\#{4,6}(?=[ ]))
    | (?P<literal>\|{2,}|`{3,})
    """,
    re.VERBOSE | re.MULTILINE,
)
_PARSER = MarkdownIt("commonmark", {"html": False}).disable("inline")
_PARSER.parse("x")  # Rules are compiled on first use, which two threads must not race for.


class _Block(NamedTuple):
    """Prose, or code with the fences that each of its pieces is put between."""

    text: str
    opening: str = ""
    closing: str = ""


def render(markdown: str) -> list[Part]:
    markdown = reflow_tables(re.sub("[\0\ud800-\udfff]", "\ufffd", markdown))
    messages = _pack(_blocks(markdown)) or _pack(iter([_Block(_prose(markdown))]))
    return [Part(message) for message in messages]


def _blocks(markdown: str) -> Iterator[_Block]:
    lines, done = markdown.split("\n"), 0
    for token in _PARSER.parse(markdown):
        if token.type not in ("fence", "code_block") or not token.map:
            continue
        start, end = token.map
        info, code = token.info.strip(), token.content.removesuffix("\n")
        before = lines[done:start]
        if marker := re.match(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)+(?=```|~~~)", lines[start]):
            before.append(marker[0] if token.type == "fence" else "")
        if not (code.strip() and _LANGUAGE.fullmatch(info)):
            before, info = [*before, info], ""
        yield _Block(_prose("\n".join(before)))
        yield _Block(re.sub(r"``(?=`)", "``\u200b", code), f"```{info}\n", "\n```")
        done = end
    yield _Block(_prose("\n".join(lines[done:])))


def _prose(text: str) -> str:
    def adapt(match: re.Match[str]) -> str:
        match match.lastgroup:
            case "url":  # Discord would take an escape's backslash for part of the address.
                return re.sub(r"\\([_*~&|\[\]])", r"\1", match[0])
            case "line_break":
                return ""
            case "heading":
                return "###"
            case "literal":  # Else `a || b || c` hides its middle.
                return "".join(f"\\{char}" for char in match[0])
        return match[0]

    return _PROSE.sub(adapt, escape_stray_emphasis(text)).strip("\n")


def _pack(blocks: Iterator[_Block]) -> list[str]:
    """Fill messages in order. A block is cut only if no message could hold it whole."""
    messages: list[str] = []
    current = ""
    for text, opening, closing in blocks:
        frame, start = len(opening) + len(closing), 0
        while start < len(text):
            room = _MAX_UNITS - frame - (utf16_length(current) + 1 if current else 0)
            end = split_point(text, max(room, 0), start=start)
            fits_alone = split_point(text, _MAX_UNITS - frame, start=start) == len(text)
            if end < len(text) and current and (fits_alone or room < _MAX_UNITS // 4):
                messages.append(current)
                current = ""
                continue
            if end < len(text) and not opening:
                end = _outside_markup(text, start, end)
            if piece := text[start:end].strip("\n").rstrip():
                current += ("\n" if current else "") + opening + piece + closing
            if end < len(text) and current:
                messages.append(current)
                current = ""
            start = end
    return [*messages, current] if current else messages


def _outside_markup(prose: str, start: int, end: int) -> int:
    """`end`, moved back if it lies inside an escape, a code span or an address."""
    for match in _PROSE.finditer(prose, start, end + _MAX_UNITS):
        if start < match.start() < end < match.end():
            return match.start()
    return end
