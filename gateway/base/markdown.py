"""Putting other people's text into Markdown so that it stays text."""

import re

_SPECIAL = re.compile(r"[\\`*_\[\]<>~|&]|^[ \t]*[#+=-]|^[ \t]*\d+[.)](?=\s)", re.MULTILINE)


def escape(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return _SPECIAL.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", text)


def code(text: str) -> str:
    """An inline code span, on one line."""
    text = " ".join(text.splitlines()) or " "
    ticks = "`" * (_longest_ticks(text) + 1)
    pad = " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def code_block(text: str, language: str = "") -> str:
    """A fenced block that nothing in `text` can close."""
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, with an ellipsis where the rest was."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
