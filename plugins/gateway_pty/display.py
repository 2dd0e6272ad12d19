"""A screen as a chat message."""

import re
from collections.abc import Sequence

from gateway.api import Button, Buttons, code_block

KEYS: Buttons = (
    (
        Button("←", "/key left"),
        Button("↑", "/key up"),
        Button("↓", "/key down"),
        Button("→", "/key right"),
        Button("Enter", "/key enter"),
    ),
    (
        Button("Esc", "/key escape"),
        Button("Tab", "/key tab"),
        Button("Ctrl-C", "/key ctrl-c"),
        Button("Ctrl-D", "/key ctrl-d"),
        Button("Refresh", "/screen"),
    ),
)

_LONG_RULE = re.compile(r"(([─━═╌┄])\2{29})\2+")
_GAP = re.compile(r"\n{3,}")


def compact(lines: Sequence[str]) -> str:
    """Rules across the whole terminal and runs of empty rows would fill a phone's screen."""
    return _GAP.sub("\n\n", _LONG_RULE.sub(r"\1", "\n".join(lines))).strip("\n")


def message(shown: str, note: str = "") -> str:
    return f"{code_block(shown) if shown else 'The screen is empty.'}\n{note}".rstrip()


def exit_note(status: int | None) -> str:
    how = "ended" if status is None else f"exited with code {status}"
    return f"The program {how}. Your next message starts it again."
