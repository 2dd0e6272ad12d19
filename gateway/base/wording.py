"""Numbers and errors, as people read them."""

import difflib
import re
import time
from collections.abc import Iterable

from gateway.base.markdown import code, escape


def format_duration(seconds: float) -> str:
    """A length of time, in its largest unit or two."""
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    if minutes:
        return f"{minutes} min {seconds} s" if seconds and minutes < 10 else f"{minutes} min"
    return f"{seconds} s"


def ago(moment: float) -> str:
    return f"{format_duration(time.time() - moment)} ago"


def size(count: float) -> str:
    if count >= 2**20:
        return f"{count / 2**20:.1f}".removesuffix(".0") + " MiB"
    return f"{count / 1024:.0f} KiB" if count >= 1024 else f"{count:.0f} bytes"


def format_count(count: int, noun: str) -> str:
    """A number with its noun, such as "2 messages"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def prose(text: str) -> str:
    """Markdown for an error message: all of it is text, and its `commands` are set as code."""
    pieces = re.split(r"(?<!`)`([^`\n]+)`(?!`)", text)
    return "".join(code(piece) if n % 2 else escape(piece) for n, piece in enumerate(pieces))


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Words for a name that is none of the `known`, with the nearest if there is one."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(name, known, n=1, cutoff=0.5):
        return f'unknown {kind}; did you mean "{nearest[0]}"?'
    return f"unknown {kind}; the known ones are: {', '.join(known) or 'none'}"
