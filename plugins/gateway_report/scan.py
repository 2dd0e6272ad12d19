"""Reading the histories, within fixed limits and without changing them."""

import contextlib
import json
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from operator import attrgetter
from pathlib import Path

from gateway.api import previews
from gateway_report.formats import Format, Json, Role, Source
from gateway_report.periods import Period

MAX_FILES_PER_SOURCE = 120
MAX_FILES = 300
MAX_BYTES_PER_FILE = 2**20
MAX_EVENTS_PER_FILE = 250
MAX_EVENTS = 5000
EXCERPT_LENGTH = 260

_HEAD_BYTES = 128 * 1024
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]+")


@dataclass(frozen=True, slots=True)
class Event:
    """A prompt or a reply. A fork's copy of one is equal to the original."""

    at: datetime
    agent: str
    role: Role
    text: str
    workspace: str = field(compare=False)
    file: Path = field(compare=False)


@dataclass(frozen=True)
class _File:
    modified: float
    size: int
    path: Path
    format: Format


class Scan:
    """The events of a period, newest first, and whether a limit may have hidden some."""

    def __init__(self, sources: Iterable[Source], period: Period) -> None:
        self.period = period
        self.truncated = False
        files = [f for s in sources for f in self._newest(self._files(s), MAX_FILES_PER_SOURCE)]
        found: dict[Event, None] = {}
        for file in self._newest(files, MAX_FILES):
            with contextlib.suppress(OSError):
                found |= dict.fromkeys(reversed(self._read(file)))
            if len(found) > MAX_EVENTS:
                self.truncated = True
                break
        self.events = sorted(list(found)[:MAX_EVENTS], key=attrgetter("at"), reverse=True)

    def _newest(self, files: Iterable[_File], limit: int) -> list[_File]:
        ordered = sorted(files, key=attrgetter("modified"), reverse=True)
        self.truncated |= len(ordered) > limit
        return ordered[:limit]

    def _files(self, source: Source) -> Iterator[_File]:
        for pattern in source.format.patterns:
            for path in source.folder.glob(pattern):
                with contextlib.suppress(OSError, ValueError, OverflowError):
                    status = path.stat()
                    recent = date.fromtimestamp(status.st_mtime) >= self.period.since
                    if recent and stat.S_ISREG(status.st_mode):
                        yield _File(status.st_mtime, status.st_size, path, source.format)

    def _read(self, file: _File) -> list[Event]:
        skipped = max(0, file.size - MAX_BYTES_PER_FILE)
        with file.path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
            stream.seek(skipped)
            tail = stream.read(MAX_BYTES_PER_FILE)
        # The first folder counts, since an agent moves into subfolders as it works.
        places = (file.format.workspace(e) for part in (head, tail) for e in _entries(part))
        workspace = _safe_line(next(filter(None, places), "unknown"), 1000)
        events = list(_events(file, workspace, tail))
        within = [event for event in events if event.at.date() in self.period]
        reaches_back = bool(events) and events[0].at.date() < self.period.since
        self.truncated |= len(within) > MAX_EVENTS_PER_FILE or (skipped > 0 and not reaches_back)
        return within[-MAX_EVENTS_PER_FILE:]


def _safe_line(text: str, limit: int) -> str:
    """The text on one line, without anything that a terminal would act on."""
    return previews.one_line(_CONTROL.sub(" ", text), limit)


def _entries(data: bytes) -> Iterator[Json]:
    for line in data.splitlines():
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(entry := json.loads(line), dict):
                yield entry


def _events(file: _File, workspace: str, data: bytes) -> Iterator[Event]:
    for entry in _entries(data):
        if not (message := file.format.message(entry)):
            continue
        try:
            at = datetime.fromisoformat(entry["timestamp"]).astimezone()
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        role, text = message
        if text := _safe_line(text, EXCERPT_LENGTH):
            yield Event(at, file.format.agent, role, text, workspace, file.path)
