"""Telling emphasis from the stars and underscores of code, paths and addresses."""

import re
import unicodedata
from collections.abc import Iterator

_PARAGRAPH_BREAK = re.compile(r"(\n[ \t>]*(?:(?=\n)|(?:[-*+]|\d+[.)])(?=[ \t])(?! \*[ /])))")
_TOKEN = re.compile(
    r"""
    (?<=\d)\\[.)]
    | (?P<backslash>\\(?=[!"$%'(),./:;?@^{}]))  # Before no markup, so part of a pattern or a path.
    | (?P<crontab>^\*(?=[ ]\*[ /]))  # Markdown would take it for a bullet.
    | \\.
    | (?P<ticks>`++)(?:.+?(?<!`)(?P=ticks)(?!`))?
    | (?P<url>https?://[^\s<`*]*[^\W_])
    | (?P<glob>(?<=[a-zA-Z\d])_\*[._](?=[a-zA-Z\d]))  # As in test_*.py.
    | (?P<run>\*+|_+)
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_URL_UNDERSCORE = re.compile(r"(?<!\\)_")
_BEFORE_OPENING = "([{\"'*_~>"
_NOT_AFTER_OPENING = ")]},;:="


def escape_stray_emphasis(markdown: str) -> str:
    """Escape each `*` and `_` of some prose that is not plainly emphasis. Code spans are spared.

    Agents write `COUNT(*)`, `src/*/tests` and `__init__.py` without backticks, and Markdown would
    drop their characters. Emphasis is `*`, `_`, `**` or `***` around whole words. A backslash
    that escapes no markup is kept too.
    """
    pieces = _PARAGRAPH_BREAK.split(markdown)
    pieces[::2] = map(_escape_paragraph, pieces[::2])
    return "".join(pieces)


def _escape_paragraph(text: str) -> str:
    stray: set[int] = set()
    opened: dict[str, range] = {}  # The latest opening of each marker.
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        if token["backslash"] or token["crontab"]:
            stray.add(start)
        elif token["glob"]:
            stray.update(i for i in range(start, end) if text[i] != ".")
        elif token["url"]:
            stray.update(match.start() for match in _URL_UNDERSCORE.finditer(text, start, end))
        if not (run := token["run"]):
            continue
        before, after = text[start - 1 : start] or " ", text[end : end + 1] or " "
        if (run == "*" and (before + after).isspace()) or (
            run == "_" and before.isalnum() and after.isalnum()
        ):
            continue  # A bullet, a product or snake_case, none of which Markdown touches.
        stray.update(range(start, end))
        for marker, place in _markers(run, start):
            if marker in opened and _closes(marker, before, after, text[opened[marker].stop]):
                stray.difference_update(opened.pop(marker), place)
            elif _opens(marker, before, after):
                opened[marker] = place
    return "".join(f"\\{char}" if i in stray else char for i, char in enumerate(text))


def _markers(run: str, start: int) -> Iterator[tuple[str, range]]:
    for marker in ("**", "*") if run == "***" else (run,) if run in ("*", "**", "_") else ():
        yield marker, range(start, start := start + len(marker))


def _opens(marker: str, before: str, after: str) -> bool:
    if after.isspace() or after in _NOT_AFTER_OPENING or before == after:
        return False
    if marker == "**":
        return not (_is_word(before) or before in ")]" or (before == "/" and after == "."))
    if after in "./" or (marker == "_" and before.isalnum()):
        return False
    return (
        before.isspace() or before in _BEFORE_OPENING or not (before.isascii() or _is_word(before))
    )


def _closes(marker: str, before: str, after: str, first: str) -> bool:
    """`first` is the character that the emphasis would begin with."""
    if before.isspace() or before in "([{":
        return False
    if marker == "**":
        return not (after.isdigit() or before == first == "/" or before == after == "/")
    return not (before == "/" or _is_word(after))


def _is_word(char: str) -> bool:
    """Chinese and Japanese have no spaces, so any of their characters may end a word."""
    return char.isalnum() and unicodedata.east_asian_width(char) not in "WF"
