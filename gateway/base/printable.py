"""Other people's text, made safe to show in a terminal or to use as a file's name."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str, replacement: str = "\ufffd", *, strict: bool = False) -> str:
    """`text` with `replacement` for each control character, so that it cannot drive a terminal.

    Line feeds and tabs stay. With `strict` they are replaced too, as is all else that
    `str.isprintable` rejects, such as the marks that reverse the direction of writing.
    """
    if strict:
        return "".join(char if char.isprintable() else replacement for char in text)
    return _CONTROL.sub(lambda _: replacement, text)
