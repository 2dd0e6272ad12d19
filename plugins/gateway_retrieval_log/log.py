"""The log: a line of JSON for each retrieval, only ever appended to. All of this blocks."""

import json
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gateway.api import Retrieved

_YEAR_3000 = 32_503_680_000


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, event: Retrieved) -> None:
        line = json.dumps(asdict(event)).encode() + b"\n"
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "ab") as file:
            size = os.fstat(descriptor).st_size
            last_line_cut = size and os.pread(descriptor, 1, size - 1) != b"\n"
            file.write(b"\n" + line if last_line_cut else line)

    def latest(self, agent: str | None, limit: int) -> list[Retrieved]:
        """Newest first."""
        return list(reversed(deque((e for e in self if agent in (None, e.agent)), limit)))

    def last_retrieved(self) -> dict[str, float]:
        times: dict[str, float] = {}
        for event in self:
            for note in event.notes:
                times[note] = max(event.at, times.get(note, 0))
        return times

    def __iter__(self) -> Iterator[Retrieved]:
        """Oldest first. A line that a crash or a person has spoilt is skipped."""
        if not self._path.exists():
            return
        parser = TypeAdapter(Retrieved)
        with self._path.open("rb") as file:
            for line in file:
                try:
                    event = parser.validate_json(line)
                except ValidationError:
                    continue
                if 0 < event.at < _YEAR_3000:
                    yield event
