"""The names of keys, and what a terminal sends for each."""

from string import ascii_lowercase

from gateway.host.errors import HostError

_CURSOR = {"up": b"A", "down": b"B", "right": b"C", "left": b"D", "home": b"H", "end": b"F"}
_NAMED = {
    "enter": b"\r",
    "tab": b"\t",
    "shift-tab": b"\x1b[Z",
    "escape": b"\x1b",
    "space": b" ",
    "backspace": b"\x7f",
    "page-up": b"\x1b[5~",
    "page-down": b"\x1b[6~",
    **{name: b"\x1b[" + letter for name, letter in _CURSOR.items()},
}
_KEYS = _NAMED | {f"ctrl-{c}": bytes([n]) for n, c in enumerate(ascii_lowercase, start=1)}


def key_name(spelling: str) -> str:
    """Return the one name of a key that may be spelt "Ctrl-C", "ctrl+c" or "CTRL_C"."""
    name = spelling.lower().replace("_", "-").replace("+", "-")
    if name not in _KEYS:
        known = f"{', '.join(_NAMED)} and ctrl-a to ctrl-z"
        raise HostError(f"there is no key {spelling[:40]!r}; there are {known}", "bad_request")
    return name


def key_bytes(name: str, *, application_mode: bool = False) -> bytes:
    """Full-screen programs switch to `application_mode`, in which cursor keys differ."""
    return b"\x1bO" + _CURSOR[name] if application_mode and name in _CURSOR else _KEYS[name]
