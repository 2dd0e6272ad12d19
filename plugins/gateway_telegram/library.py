"""Importing python-telegram-bot without the optional parts that the channel never uses.

It loads `cryptography` for Telegram Passport, and its httpx loads `pygments` and `rich` for a
command line, if they happen to be installed: over 10 MB, with no switch. Both support their being
absent, so they are told that. Any other thread, and any later import, finds them as usual.
"""

import importlib
import sys
import threading

_UNUSED = ("cryptography", "pygments", "rich")


class _HideUnused:
    """An import finder for the thread that makes it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _UNUSED and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(f"{name} is hidden from python-telegram-bot", name=name)


def import_library() -> None:
    finder = _HideUnused()
    sys.meta_path = [finder, *sys.meta_path]  # A new list: another thread may be reading the old.
    try:
        importlib.import_module("telegram")
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]
