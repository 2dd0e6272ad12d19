"""Splitting long text into parts that a chat platform accepts.

Limits are in UTF-16 code units. Some platforms count those and some count code points, and a part
that fits by the first measure also fits by the second.
"""

import re

_BOUNDARIES = ("\n\n", "\n", ". ", " ")  # Best first.


def encodable(text: str) -> str:
    """Without null characters and lone surrogates, which platforms refuse."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def utf16_length(text: str) -> int:
    """The length of `text` in UTF-16 code units, where most emoji count as two."""
    return len(_utf16(text)) // 2


def split_point(text: str, limit: int, *, start: int = 0, stop: int | None = None) -> int:
    """The index at which to end the part of `text` that begins at `start`.

    The part has at most `limit` UTF-16 code units, and does not go past `stop`. Unless it takes all
    the rest of the text, it ends after a paragraph, else a line, else a sentence, else a word,
    provided that this leaves it at least half of what would have fitted.
    """
    fitting = _utf16(text[start : start + limit])[: 2 * limit].decode("utf-16-le", "ignore")
    end = min(start + len(fitting), len(text) if stop is None else stop)
    if end < len(text):
        for boundary in _BOUNDARIES:
            if (at := text.rfind(boundary, (start + end) // 2, end)) >= 0:
                return at + len(boundary)
    return end


def split_text(text: str, limit: int) -> list[str]:
    """Plain text in parts of at most `limit` UTF-16 code units, each ending at a `split_point`.

    Parts that hold only white space are left out, since platforms refuse them.
    """
    if limit < 2:
        raise ValueError(f"a limit of {limit} is too small: one character can take 2 code units")
    parts, start = [], 0
    while start < len(text):
        end = split_point(text, limit, start=start)
        parts.append(text[start:end])
        start = end
    return [part for part in parts if not part.isspace()]


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-le", "replace")  # A lone surrogate counts as one unit.
