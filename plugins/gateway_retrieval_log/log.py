"""The log: a line of JSON for each retrieval. All of this blocks."""

import json
import os
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gateway.api import Retrieved

_YEAR_3000 = 32_503_680_000
_lock = threading.Lock()  # Not an instance's: a thread may outlast a reload of the plugin.


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, event: Retrieved) -> None:
        line = json.dumps(asdict(event)).encode() + b"\n"
        with _lock, open(self._path, "a+b", opener=_private) as file:
            size = os.fstat(file.fileno()).st_size
            last_line_cut = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" + line if last_line_cut else line)

    def trim(self, cutoff: float) -> None:
        """Drop the lines up to `cutoff`, all or nothing. Spoilt lines go with them."""
        with _lock:
            if all(event.at > cutoff for event in self):
                return
            target = self._path.resolve()
            draft = target.with_name(f"{target.name}.draft")
            with open(draft, "wb", opener=_private) as file:
                file.writelines(line for line, event in self._lines() if event.at > cutoff)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)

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
        return (event for _, event in self._lines())

    def _lines(self) -> Iterator[tuple[bytes, Retrieved]]:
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
                    yield line, event


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
