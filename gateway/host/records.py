"""What is on disk about each launch. Never its command line or environment."""

import hashlib
import json
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from gateway.host.paths import host_dir, open_private, private_dir
from gateway.host.results import Exit
from gateway.host.tree import find_process

_FILE = "record.jsonl"

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Record:
    """A file of JSON lines that each add fields, so that a torn write spoils no earlier one."""

    directory: Path
    launch: str
    marker: str
    pid: int = 0
    born: float = 0.0
    exit: Exit | None = None
    output_size: int = 0

    @classmethod
    def create(cls, state_dir: Path, launch: str, marker: str) -> Self:
        """Write a new record through to the disk. Blocks."""
        name = hashlib.sha256(launch.encode(errors="backslashreplace")).hexdigest()[:32]
        record = cls(_launches_dir(state_dir) / name, launch, marker)
        record.delete()
        try:
            record.directory.mkdir(0o700)
            record._append({"launch": launch, "marker": marker}, sync=True)
        except OSError:
            record.delete()
            raise
        return record

    @classmethod
    def load(cls, directory: Path) -> Self:
        fields: dict[str, Any] = {}
        for line in (directory / _FILE).read_bytes().splitlines():
            with suppress(ValueError):
                fields.update(json.loads(line))
        return cls(
            directory,
            fields["launch"],
            fields["marker"],
            fields.get("pid", 0),
            fields.get("born", 0.0),
            Exit.from_json(fields["exit"]) if "exit" in fields else None,
            fields.get("output_size", 0),
        )

    def note_start(self, pid: int, born: float) -> None:
        self.pid, self.born = pid, born
        self._note({"pid": pid, "born": born})

    def note_exit(self, exit: Exit, output_size: int) -> None:
        self.exit, self.output_size = exit, output_size
        self._note({"exit": asdict(exit), "output_size": output_size})

    def find_root(self) -> psutil.Process | None:
        return find_process(self.pid, self.born)

    def delete(self) -> None:
        """Delete the record and the spool beside it. Blocks."""
        shutil.rmtree(self.directory, ignore_errors=True)

    def _note(self, fields: dict[str, Any]) -> None:
        """Only a later host needs these fields, and without them it reports the launch lost."""
        try:
            self._append(fields)
        except OSError as error:
            log.warning("cannot update the record of launch %r: %s", self.launch, error)

    def _append(self, fields: dict[str, Any], *, sync: bool = False) -> None:
        with open(self.directory / _FILE, "a", encoding="utf-8", opener=open_private) as file:
            file.write("\n" + json.dumps(fields))
            if sync:
                file.flush()
                os.fsync(file)


def load_records(state_dir: Path) -> list[Record]:
    """Read every record that can be read. Blocks."""
    records = []
    for directory in sorted(_launches_dir(state_dir).iterdir()):
        try:
            records.append(Record.load(directory))
        except (OSError, KeyError, TypeError) as error:
            log.warning("skipping the unreadable record in %s: %r", directory, error)
    return records


def _launches_dir(state_dir: Path) -> Path:
    return private_dir(host_dir(state_dir) / "launches")
