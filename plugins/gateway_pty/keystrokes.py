"""What is typed for a message."""

import re

from gateway.api import UserError, key_name, printable

Keystroke = dict[str, str]

_MAX_KEYS = 20


def keys_in(words: str) -> list[str]:
    """The keys that some words name. Raises `UserError`."""
    if not 1 <= len(names := words.split()) <= _MAX_KEYS:
        raise UserError(f"Name 1 to {_MAX_KEYS} keys, such as: /key down down enter")
    return [key_name(name) for name in names]


def keystrokes(text: str, *, bracketed_paste: bool) -> list[Keystroke]:
    """The plugin's own chat commands arrive as prompts, spelt as they are in the chat."""
    match text.partition(" "):
        case ("/screen", _, ""):
            return [{"text": ""}]
        case ("/key", _, words):
            try:
                return [{"key": name} for name in keys_in(words)]
            except UserError:
                return [{"text": ""}]
        case ("/type", _, words):
            text = words
    text = printable(text, "")
    if not text:
        return [{"text": ""}]
    if bracketed_paste and re.search("[\n\t]", text):
        return [{"text": f"\x1b[200~{text}\x1b[201~"}, {"key": "enter"}]
    return [{"text": text.replace("\n", "\r")}, {"key": "enter"}]
