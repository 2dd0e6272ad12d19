"""What a host tells the new code that it executes: all that it holds only in memory.

The names of the fields are the format, which every later release must read, so a field that is
added needs a default. Deadlines and other `_at` fields of this file are of the monotonic clock.
"""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gateway.host.limits import Limits
from gateway.host.records import Record as LaunchRecord
from gateway.host.services.record import Record as ServiceRecord

#: Raised when an earlier release would do harm by ignoring what has been added.
FORMAT = 1


class Descriptor(int):
    """One that stays open through the exec."""


@dataclass(frozen=True, slots=True)
class SavedWriter:
    descriptor: Descriptor | None
    backlog: bytes
    ending: bool


@dataclass(frozen=True, slots=True)
class SavedTail:
    data: bytes
    end: int


@dataclass(frozen=True, slots=True)
class SavedTerminal:
    master: Descriptor
    backlog: bytes
    columns: int
    rows: int
    viewers: list[int]  #: The descriptors of their connections.
    application_mode: bool
    line_length: int
    unfinished: bytes
    recent: SavedTail


@dataclass(frozen=True, slots=True)
class SavedAdapter:
    terminal: SavedTerminal
    output: SavedTail
    reported: int
    inputs: list[bytes]
    typed: int
    refused: bool
    quiet_after: float
    typed_at: float
    active_at: float
    reported_at: float
    types_at: float | None
    checks_at: float | None


@dataclass(frozen=True, slots=True)
class SavedPipes:
    stdin: SavedWriter
    stdout: Descriptor | None
    stderr: Descriptor | None = None


@dataclass(frozen=True, slots=True)
class SavedSpool:
    starts: list[int]
    stored: int
    trimmed: int
    held: bytes
    written: float | None  #: A Unix time.


@dataclass(frozen=True, slots=True)
class SavedLaunch:
    """One that has ended has neither pipes nor an adapter."""

    record: LaunchRecord
    persistent: bool
    last_seq: int | None
    spool: SavedSpool
    stderr: SavedTail
    pipes: SavedPipes | None
    adapter: SavedAdapter | None


@dataclass(frozen=True, slots=True)
class SavedRun:
    is_child: bool  #: A detached service may have been started by an earlier host.
    pipes: SavedPipes | None
    terminal: SavedTerminal | None


@dataclass(frozen=True, slots=True)
class SavedService:
    directory: Path
    record: ServiceRecord
    epoch: int
    run: SavedRun | None
    in_profile: bool
    held_output: bytes
    next_delay: float
    relaunches_at: float | None


@dataclass(frozen=True, slots=True)
class SavedRequest:
    fields: dict[str, Any]
    progress: dict[str, Any]


@dataclass(frozen=True, slots=True)
class SavedPeer:
    descriptor: Descriptor
    authenticated: bool
    unread: bytes
    unsent: bytes
    requests: list[SavedRequest]


@dataclass(frozen=True, slots=True)
class SavedControl:
    generation: int
    lease: float | None
    peer: int | None  #: The descriptor of the gateway's connection.
    pid: int | None


@dataclass(frozen=True, slots=True)
class SavedEndpoint:
    socket: Descriptor
    token: str
    file: list[int]  #: The device and inode of the socket's file.


@dataclass(frozen=True, slots=True)
class Handover:
    limits: Limits
    locks: list[Descriptor]
    endpoint: SavedEndpoint | None  #: In a sandbox, the socket stays on stdin.
    control: SavedControl
    peers: list[SavedPeer]
    launches: list[SavedLaunch]
    services: list[SavedService]
    seen: dict[str, Any]  #: As in `descendants.json`.

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **_members(self)}, default=_plain).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Handover":
        stored = json.loads(data)
        if stored["format"] > FORMAT:
            raise ValueError(f"the handover has format {stored['format']}, of a later release")
        handover: Handover = _typed(cls, stored)
        return handover

    @property
    def descriptors(self) -> list[Descriptor]:
        return list(_descriptors(self))


def _members(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, Path) else _members(value)


def _typed(kind: Any, value: Any) -> Any:
    """Undo `_plain`. Fields that this release does not know are ignored."""
    if value is None:
        return None
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: _typed(hints[name], value[name]) for name in hints if name in value})
    origin = get_origin(kind)
    if origin is UnionType:  # Each union here is with None, which comes last.
        return _typed(get_args(kind)[0], value)
    if origin in (list, tuple):
        return origin(_typed(get_args(kind)[0], item) for item in value)
    if kind is bytes:
        return base64.b64decode(value)
    return kind(value) if kind in (Path, Descriptor) else value


def _descriptors(value: object) -> Iterator[Descriptor]:
    if isinstance(value, Descriptor):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _descriptors(item)
    elif is_dataclass(value):
        yield from _descriptors(list(_members(value).values()))
