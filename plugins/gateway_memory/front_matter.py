"""What the front matter of a note says about it."""

import re

_BLOCK = re.compile(r"---[ \t\r]*\n(.*?)^---[ \t\r]*$", re.DOTALL | re.MULTILINE)
_PINNED = re.compile(r"""^pinned:[ \t]*["']?(true|yes|on)\b""", re.MULTILINE | re.IGNORECASE)
_IMPORTANCE = re.compile(r"""^importance:[ \t]*["']?(\d{1,3})\b""", re.MULTILINE | re.IGNORECASE)


def is_pinned(text: str) -> bool:
    return bool(_PINNED.search(_block(text)))


def importance(text: str) -> int:
    found = _IMPORTANCE.search(_block(text))
    return int(found[1]) if found else 0


def _block(text: str) -> str:
    found = _BLOCK.match(text)
    return found[1] if found else ""
