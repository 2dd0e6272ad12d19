"""Formatted text, cut into parts that Telegram accepts whole."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, takewhile
from typing import Any

from gateway.api import (
    POSSIBLE_REPEAT,
    Part,
    encodable,
    split_point,
    utf16_length,
)
from gateway_telegram.markup import Span, Style, styled

#: Telegram counts code points. Counting UTF-16 units is stricter, and bounds the bytes as well.
_MAX_UNITS = 4096 - len(f"\n\n{POSSIBLE_REPEAT}")
#: Formatting past the 100th entity is dropped, and Telegram splits some that overlap.
_MAX_ENTITIES = 90
#: Link targets count towards the 32 KiB that a message may take up.
_MAX_LINK_BYTES = 8000
_MENTION = re.compile(r"(?<![\w@/])@\w{4,32}", re.ASCII)
_VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2800\ufeff]")


def render(markdown: str) -> list[Part]:
    text, spans = styled(encodable(markdown))
    spans = sorted([*spans, *_mentions(text, spans)], key=lambda span: span.start)
    ahead, parts, start = deque(spans), [], 0
    while start < len(text):
        end = split_point(text, _MAX_UNITS, start=start, stop=_first_excess_span(start, ahead))
        begun = []
        while ahead and ahead[0].start < end:
            begun.append(ahead.popleft())
        if _VISIBLE.search(text, start, end):
            parts.append(_part(text, start, end, begun))
        ahead.extendleft(span for span in reversed(begun) if span.end > end)
        start = end
    return parts


def _mentions(text: str, spans: list[Span]) -> Iterator[Span]:
    """Telegram notifies the owner of any @name, unless that is code or a link."""
    solid = deque(span for span in spans if span.style.type in ("code", "pre", "text_link"))
    for mention in _MENTION.finditer(text):
        while solid and solid[0].end <= mention.start():
            solid.popleft()
        if not solid or solid[0].start >= mention.end():
            yield Span(Style("code"), *mention.span())


def _first_excess_span(start: int, ahead: Iterable[Span]) -> int | None:
    """Where the first span begins that would give the part at `start` too much formatting."""
    link_bytes = 0
    for count, span in enumerate(takewhile(lambda s: s.start < start + _MAX_UNITS, ahead), 1):
        link_bytes += len(span.style.detail.encode())
        if span.start > start and (count > _MAX_ENTITIES or link_bytes > _MAX_LINK_BYTES):
            return span.start
    return None


def _part(text: str, start: int, end: int, spans: list[Span]) -> Part:
    body = text[start:end].lstrip("\n")
    start, body = end - len(body), body.rstrip()
    offsets = [0, *accumulate(2 if char > "\uffff" else 1 for char in body)]
    entities = []
    for span in spans:
        first, last = max(span.start - start, 0), min(span.end - start, len(body))
        if first < last:
            entities.append(_entity(span, offsets[first], offsets[last] - offsets[first]))
    return Part(body, entities)


def _entity(span: Span, offset: int, length: int) -> dict[str, Any]:
    kind, detail = span.style
    extra = {"url" if kind == "text_link" else "language": detail} if detail else {}
    return {"type": kind, "offset": offset, "length": length, **extra}


def plain(part: Part) -> Part:
    """The part with no formatting, and as many of its link targets as there is room for."""
    text = part.text
    for entity in part.markup:
        if "url" in entity and utf16_length(longer := f"{text}\n{entity['url']}") <= _MAX_UNITS:
            text = longer
    return Part(text)
