"""A program that finds the tokens to colour. It imports nothing of the gateway's.

A lexer's regular expressions hold the interpreter's lock and may never finish, so a thread would
not do. Its input is a JSON list of file names and texts. For each, it prints a JSON list of the
start, end and class of every coloured token, so that what was done before a deadline is kept.
"""

import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.util import ClassNotFound

_MAX_OUTPUT = 2**20 - 1
#: The first that fits counts. The page's style has these classes.
_CLASSES = {
    token.Comment: "c",
    token.Keyword: "k",
    token.Operator.Word: "k",
    token.String: "s",
    token.Number: "n",
    token.Name.Builtin: "n",
    token.Name.Attribute: "n",
    token.Name.Tag: "n",
    token.Name.Function: "f",
    token.Name.Class: "f",
    token.Name.Decorator: "f",
    token.Generic.Heading: "f",
    token.Generic.Subheading: "f",
}


@cache
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


@cache
def _class(kind: tuple[str, ...]) -> str | None:
    return next((name for wide, name in _CLASSES.items() if kind in wide), None)


def _tokens(lexer: Lexer, text: str) -> Iterator[tuple[int, int, str]]:
    start = 0
    for _, kind, value in lexer.get_tokens_unprocessed(f"{text}\n"):
        if name := _class(kind):
            yield start, start + len(value), name
        start += len(value)


def main() -> None:
    printed = 0
    for name, text in json.load(sys.stdin):
        suffix = PurePath(name).suffix  # Finding a lexer is slow, so it is done once for each kind.
        lexer = _lexer(f"any{suffix}" if suffix else name)
        line = json.dumps(list(_tokens(lexer, text)) if lexer else [], separators=(",", ":"))
        if (printed := printed + len(line) + 1) > _MAX_OUTPUT:
            return
        print(line, flush=True)


if __name__ == "__main__":
    main()
