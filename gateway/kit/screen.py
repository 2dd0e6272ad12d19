"""What a terminal shows, worked out from its output."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, Required, Self, TypedDict, cast

if TYPE_CHECKING:
    import pyte

_SEQUENCE = re.compile(
    r"(\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]|))"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")
_MAX_SEQUENCE = 512
# pyte prints pieces of the sequences that it does not know, so it is given only these.
_KNOWN_TO_PYTE = re.compile(
    r"\x1b(?:\[(?:[\d;]*m|\d*(?:;\d*)?[Hfr]|\d*[@A-GLMPXade]|[012]?K|4[hl])|[DEM])"
)
_MODES = re.compile(r"\x1b\[\?([\d;]{1,40})([hl])")
_COUNTED = re.compile(r"\x1b\[(\d{0,4})([JSTb])")
_MOVES_BACK = re.compile(r"\x1b(?:\[[\d;]*[AFHLMTdfru]|\[\?(?:104[79]|47)[hl]|[M8])")
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1f\x7f-\x9f]")
_AUTOWRAP, _BRACKETED_PASTE, _OTHER_SCREEN = "7", "2004", ("47", "1047", "1049")
_STYLES = ("bold", "italics", "underscore", "strikethrough", "reverse")
_MAX_COMBINING_MARKS = 4


class ScreenSpan(TypedDict, total=False):
    """A run of text in one style. Whatever is as the terminal's default has no key."""

    text: Required[str]
    fg: str  #: The text's colour: a name such as "red" or "brightred", or "#rrggbb".
    bg: str  #: The background's colour, spelt likewise.
    bold: bool
    italics: bool
    underscore: bool
    strikethrough: bool
    reverse: bool  #: Whether the two colours are to be swapped.


class _Picture(TypedDict):
    """One of the two screens in a snapshot. The keys are a stored format."""

    lines: list[str]
    cursor: list[int]
    margins: list[int] | None


class _Snapshot(TypedDict):
    """The keys are a stored format."""

    pictures: list[_Picture]
    size: list[int]
    bracketed_paste: bool
    unfinished: str  #: In hexadecimal.
    saved_cursor: list[int]


class Screen:
    """What a terminal shows after some output. Drawing takes a few seconds for each MiB."""

    def __init__(self, columns: int, rows: int) -> None:
        import pyte

        self.bracketed_paste = False  #: Whether the program wants pasted text marked as such.
        # A full-screen program draws on the second screen, and the first comes back afterwards.
        self._screens = [pyte.Screen(columns, rows) for _ in range(2)]
        self._streams = [pyte.Stream(screen) for screen in self._screens]
        self._shown = 0
        self._unfinished = b""
        self._saved_cursor = [0, 0]

    @property
    def _screen(self) -> "pyte.Screen":
        return self._screens[self._shown]

    @property
    def _stream(self) -> "pyte.Stream":
        return self._streams[self._shown]

    @classmethod
    def restore(cls, snapshot: Mapping[str, Any]) -> Self:
        """The screen of which this is a `snapshot`."""
        stored = cast(_Snapshot, snapshot)
        screen = cls(*stored["size"])
        for index, picture in enumerate(stored["pictures"]):
            _repaint(screen._screens[index], picture)
            screen._shown = index
        screen.bracketed_paste = stored["bracketed_paste"]
        screen._unfinished = bytes.fromhex(stored["unfinished"])
        screen._saved_cursor = stored["saved_cursor"]
        return screen

    def snapshot(self) -> dict[str, Any]:
        """All but the colours, as JSON data."""
        snapshot: _Snapshot = {
            "pictures": [_capture(screen) for screen in self._screens[: self._shown + 1]],
            "size": [self._screen.columns, self._screen.lines],
            "bracketed_paste": self.bracketed_paste,
            "unfinished": self._unfinished.hex(),
            "saved_cursor": self._saved_cursor,
        }
        return dict(snapshot)

    def feed(self, output: bytes) -> None:
        """Draw more output, which may be cut anywhere."""
        for index, piece in enumerate(
            _SEQUENCE.split(self._drop_scrolled_lines(self._decode(output)))
        ):
            if index % 2:
                self._handle_sequence(piece)
            elif piece:
                self._draw(piece)

    def resize(self, columns: int, rows: int) -> None:
        """Change the size, and keep the cursor's row in view."""
        for screen in self._screens:
            if (columns, rows) != (screen.columns, screen.lines):
                picture = _capture(screen)
                screen.resize(rows, columns)
                _repaint(screen, picture | {"margins": None})

    def lines(self) -> list[str]:
        """Each row as plain text."""
        return list(_capture(self._screen)["lines"])

    def spans(self) -> list[list[ScreenSpan]]:
        """Each row as runs of `text`, with whichever colours and styles are not the default."""
        rows = []
        for row in _rows(self._screen):
            while row and row[-1] == self._screen.default_char:
                row.pop()
            rows.append([_span(style, run) for style, run in groupby(row, _style)])
        return rows

    def _decode(self, output: bytes) -> str:
        """Keep back a character or an escape sequence whose rest is yet to come."""
        data = self._unfinished + output
        text, used = codecs.utf_8_decode(data, "replace", False)
        self._unfinished = data[used:]
        if unfinished := _UNFINISHED.search(text[-_MAX_SEQUENCE:]):
            self._unfinished = unfinished[0].encode() + self._unfinished
            return text[: -len(unfinished[0])]
        return text

    def _drop_scrolled_lines(self, text: str) -> str:
        """Of lines that will have scrolled away, only the modes that they set matter."""
        gone, *shown = text.rsplit("\n", 2 * self._screen.lines)
        if len(shown) < 2 * self._screen.lines or self._screen.margins or _MOVES_BACK.search(text):
            return text
        return "\n".join(["".join(mode[0] for mode in _MODES.finditer(gone)) + "\r", *shown])

    def _draw(self, text: str) -> None:
        text = _CONTROL.sub("", text)
        if text.isascii():
            self._stream.feed(text)
            return
        marks = 0
        for character in text:  # pyte drops whatever follows a character of no width.
            marks = marks + 1 if unicodedata.combining(character) else 0
            if marks <= _MAX_COMBINING_MARKS:
                self._stream.feed(character)

    def _handle_sequence(self, sequence: str) -> None:
        cursor = self._screen.cursor
        if len(sequence) > _MAX_SEQUENCE:
            return
        if _KNOWN_TO_PYTE.fullmatch(sequence):
            if sequence.endswith("M"):
                self._create_rows()
            self._stream.feed(sequence)
        elif modes := _MODES.fullmatch(sequence):
            for mode in modes[1].split(";"):
                self._set_mode(mode, on=modes[2] == "h")
        elif counted := _COUNTED.fullmatch(sequence):
            self._handle_counted(counted[2], int(counted[1] or 0))
        elif sequence in ("\x1b7", "\x1b[s"):
            self._saved_cursor = [cursor.x, cursor.y]
        elif sequence in ("\x1b8", "\x1b[u"):
            _move(self._screen, *self._saved_cursor)
        elif sequence == "\x1bc":
            self._screen.reset()

    def _set_mode(self, mode: str, *, on: bool) -> None:
        if mode == _BRACKETED_PASTE:
            self.bracketed_paste = on
        elif mode == _AUTOWRAP:
            (self._screen.set_mode if on else self._screen.reset_mode)(int(mode), private=True)
        elif mode in _OTHER_SCREEN:
            self._screens[1].reset()
            self._shown = int(on)

    def _handle_counted(self, command: str, count: int) -> None:
        screen, x, y = self._screen, self._screen.cursor.x, self._screen.cursor.y
        if command == "J" and count < 3:  # 3 erases only what has scrolled away.
            screen.erase_in_display(count)
        elif command == "b" and x:
            row, end = screen.buffer[y], min(x + (count or 1), screen.columns)
            row.update(dict.fromkeys(range(x, end), row[x - 1]))
            _move(screen, end, y)
        elif command in "ST":
            self._create_rows()
            _move(screen, 0, screen.margins.top if screen.margins else 0)
            (screen.delete_lines if command == "S" else screen.insert_lines)(count)
            _move(screen, x, y)

    def _create_rows(self) -> None:
        """pyte makes rows on first use, and deleting lines moves only those that exist."""
        for y in range(self._screen.lines):
            self._screen.buffer[y] = self._screen.buffer[y]


def _rows(screen: "pyte.Screen") -> list[list["pyte.screens.Char"]]:
    return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]


def _capture(screen: "pyte.Screen") -> _Picture:
    return {
        "lines": ["".join(cell.data for cell in row).rstrip() for row in _rows(screen)],
        "cursor": [screen.cursor.x, screen.cursor.y],
        "margins": list(screen.margins) if screen.margins else None,
    }


def _repaint(screen: "pyte.Screen", picture: _Picture) -> None:
    """Show a picture, less any rows at its top that leave no room for the cursor's."""
    x, y = picture["cursor"]
    excess = max(y + 1 - screen.lines, 0)
    screen.reset()
    for row, line in enumerate(picture["lines"][excess : excess + screen.lines]):
        _move(screen, 0, row)
        screen.draw(line[: screen.columns])
    if margins := picture["margins"]:
        screen.set_margins(margins[0] + 1, margins[1] + 1)
    _move(screen, x, y - excess)


def _move(screen: "pyte.Screen", x: int, y: int) -> None:
    screen.cursor.x, screen.cursor.y = min(x, screen.columns), min(y, screen.lines - 1)


def _span(style: Mapping[str, str | bool], cells: Iterable["pyte.screens.Char"]) -> ScreenSpan:
    return cast(ScreenSpan, {"text": "".join(cell.data for cell in cells), **style})


def _style(cell: "pyte.screens.Char") -> dict[str, str | bool]:
    colours = {side: getattr(cell, side) for side in ("fg", "bg")}
    return {
        **{side: _colour(name) for side, name in colours.items() if name != "default"},
        **{style: True for style in _STYLES if getattr(cell, style)},
    }


def _colour(name: str) -> str:
    if re.fullmatch("[0-9a-f]{6,}", name):
        return f"#{name[:6]}"
    return name.replace("brown", "yellow").replace("bfight", "bright")  # pyte's own spellings.
