"""An outbox message as the pieces that are sent one by one: parts of its text, then its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.base import serial
from gateway.base.markdown import code_block
from gateway.channels.running import RunningChannel
from gateway.contract.messages import Part
from gateway.store.outbox import Entry

TEXT_FILE = "answer.md"

_PREVIEW = 1500
_MAX_PARTS = 10
_MAX_PARTS_WITHOUT_FILE = 20
_MAX_TEXT_WITHOUT_FILE = 100_000  # More than fits in those parts; the rest is not even rendered.


@serial.stored("number part file whole_text buttons refusal")
@dataclass(frozen=True, slots=True)
class Piece:
    """One message on the platform. It has a `part`, a `file` or the `whole_text`."""

    number: int  #: Unique within its message, and the same on every attempt.
    part: Part | None = None
    file: str | None = None
    whole_text: bool = False  #: The message's text, as the file `TEXT_FILE`.
    buttons: bool = False  #: It carries the message's buttons, if any, and takes its edits.
    refusal: str | None = None  #: Why it was given up.


@serial.stored("pieces")
@dataclass(frozen=True, slots=True)
class _Stored:
    pieces: tuple[Piece, ...]


def dump(pieces: Sequence[Piece]) -> str:
    """The value for `Entry.parts`. Another release might split the text elsewhere."""
    return serial.dump(_Stored(tuple(pieces)))


async def split(running: RunningChannel, entry: Entry) -> list[Piece]:
    """The message's pieces. A text that is too long once rendered is a preview and a file."""
    if entry.parts and entry.parts.startswith("{"):
        return list(serial.load(_Stored, entry.parts).pieces)
    text, longest = entry.message.text, running.channel.limits.long_text
    as_file = longest is not None and len(text) > longest
    parts: Sequence[Part] = ()
    if entry.parts:  # The first release stored only a list of the text's parts.
        parts = [Part(**part) for part in json.loads(entry.parts)]
    else:
        if not as_file:
            parts = await running.render(text)
            as_file = longest is not None and _exceeds(parts, longest)
        if as_file:
            parts = await _preview(running, text)
    pieces = [Piece(n, part, buttons=n == len(parts) - 1) for n, part in enumerate(parts)]
    if as_file:
        pieces.append(Piece(len(pieces), whole_text=True))
    return pieces + [Piece(n, file=file) for n, file in enumerate(entry.message.files, len(pieces))]


async def after_refusal(
    running: RunningChannel, entry: Entry, pieces: Sequence[Piece], reason: str
) -> list[Piece]:
    """`pieces`, with the current one given up. Text that could not go as a file follows it."""
    before, (refused, *after) = pieces[: entry.sent], pieces[entry.sent :]
    if not refused.whole_text:
        return [*before, replace(refused, refusal=reason), *after]
    parts, complete = await _without_file(running, entry.message.text)
    unused = max(piece.number for piece in pieces) + 1
    return [
        *before,
        replace(refused, refusal=None if complete else reason),
        *(Piece(n, part) for n, part in enumerate(parts, unused)),
        *after,
    ]


def _exceeds(parts: Sequence[Part], longest: int) -> bool:
    return len(parts) > _MAX_PARTS or (
        len(parts) > 1 and sum(len(part.text) for part in parts) > longest
    )


async def _preview(running: RunningChannel, text: str) -> Sequence[Part]:
    start = text[:_PREVIEW].rpartition("\n")[0] or text[:_PREVIEW]
    heading = f"*All {len(text):,} characters are in the file below. It begins:*"
    return (await running.render(f"{heading}\n\n{start}"))[:1]


async def _without_file(running: RunningChannel, text: str) -> tuple[Sequence[Part], bool]:
    """As much of a long text as a chat should be sent, and whether that is all of it."""
    heading = "*The file could not be sent here, so the text follows in messages.*"
    start = text[:_MAX_TEXT_WITHOUT_FILE]
    parts = await running.render(f"{heading}\n\n{start}")
    if len(parts) > _MAX_PARTS_WITHOUT_FILE:  # A table takes far less room as it was typed.
        typed = await running.render(f"{heading}\n\n{code_block(start)}")
        parts = typed if len(typed) <= _MAX_PARTS_WITHOUT_FILE else parts
    complete = start == text and len(parts) <= _MAX_PARTS_WITHOUT_FILE
    return parts[:_MAX_PARTS_WITHOUT_FILE], complete
