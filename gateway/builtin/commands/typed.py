"""Shell commands and paths, as they were before a phone's keyboard or a chat app changed them."""

import re
from contextlib import suppress

from gateway.api import Workspace

_CODE = re.compile(r"(`++)((?:(?!\1).)+)\1", re.DOTALL)
_LANGUAGE = re.compile(r"\A(?:sh|bash|zsh|shell|console)[ \t]*\n")
_CORRECTIONS = str.maketrans(
    dict.fromkeys("“”„", '"')
    | dict.fromkeys("‘’‚", "'")
    | {"\N{EM DASH}": "--", "\N{HORIZONTAL ELLIPSIS}": "...", "\N{NO-BREAK SPACE}": " "}
)


def as_typed(text: str) -> str:
    """Undo a keyboard's corrections, unless all the text is set as code: that is taken as it is.

    A shell would read the backticks around such code as an order to run its output too.
    """
    if not (code := _CODE.fullmatch(text)):
        return text.translate(_CORRECTIONS)
    ticks, inside = code.groups()
    return (_LANGUAGE.sub("", inside) if len(ticks) >= 3 else inside).strip()


async def existing_path(workspace: Workspace, text: str) -> str | None:
    """The file or folder that `text` names. It is first tried as it came: any name is possible."""
    typed = as_typed(text)
    quoted = len(typed) > 2 and typed[0] == typed[-1] and typed[0] in "\"'"
    for path in dict.fromkeys([text, typed, typed[1:-1] if quoted else typed]):
        with suppress(OSError):
            if await workspace.stat(path):
                return path
    return None
