"""Comparing checkpoints and restoring files. This runs on the workspace's host, so it stands alone.

`taking.py` says what a checkpoint is. Here, every name is relative to the workspace.
"""

import json
import os
import subprocess
from typing import NamedTuple

MAX_CHANGES = 5000

_GONE = "The checkpoint is no longer kept."
_LINK = "120000"


class _Version(NamedTuple):
    blob: str
    mode: int | None  #: None for a symbolic link.


class _Change(NamedTuple):
    """A file's version in each of two checkpoints; None where there was no such file."""

    old: _Version | None
    new: _Version | None

    @property
    def kind(self) -> str:
        return "changed" if self.old and self.new else "removed" if self.old else "added"


def changes(place: dict[str, str], before: str, after: str) -> list[tuple[str, str, int, int]]:
    comparison = _Comparison(place, before, after)
    lines = comparison.count_lines()
    return [
        (name, change.kind, *lines.get(name, (0, 0))) for name, change in comparison.changes.items()
    ]


class _Notes:
    """What a checkpoint's message says."""

    def __init__(self, commit: bytes) -> None:
        notes = json.loads(commit.partition(b"\n\n")[2])
        self.usual_mode: int = notes["usual_mode"]
        self.modes: dict[str, int] = notes["modes"]
        self.folder_modes: dict[str, int] = notes["folder_modes"]
        self._left_out = set(notes["left_out"])

    def version(self, path: str, git_mode: str, blob: str) -> _Version | None:
        if not int(git_mode):
            return None
        return _Version(blob, None if git_mode == _LINK else self.modes.get(path, self.usual_mode))

    def left_out(self, path: str) -> bool:
        folders = (path[: end + 1] for end, letter in enumerate(path) if letter == "/")
        return not self._left_out.isdisjoint((path, *folders))


class _Comparison:
    def __init__(self, place: dict[str, str], before: str, after: str) -> None:
        self._store, self._prefix = place["store"], place["prefix"]
        self._ids = before, after
        self.old, self.new = (_Notes(self.git("cat-file", "commit", id)) for id in self._ids)
        self.changes = self._compare()

    def git(self, *arguments: str) -> bytes:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        # No protocol is allowed, so no config can make git run a program to fetch an object.
        env |= {"GIT_DIR": self._store, "GIT_ALLOW_PROTOCOL": ""}
        argv = ["git", "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(argv, env=env, capture_output=True, check=False)
        if done.returncode:
            raise SystemExit(_GONE)
        return done.stdout

    def _fields(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.git(*arguments)).split("\0")[:-1]

    def _compare(self) -> dict[str, _Change]:
        old, new = self.old, self.new
        fields = self._fields("diff-tree", "-r", "-z", "--no-renames", *self._ids)
        entries = {
            path: line[1:].split()[:4] for line, path in zip(fields[::2], fields[1::2], strict=True)
        }
        # A mode may have changed in a way that git does not record.
        chmodded = {path for path, _ in old.modes.items() ^ new.modes.items()} - entries.keys()
        if chmodded or old.usual_mode != new.usual_mode:
            for line in self._fields("ls-tree", "-r", "-z", self._ids[1]):
                about, path = line.split("\t", 1)
                mode, _, blob = about.split()
                entries.setdefault(path, [mode, mode, blob, blob])
        found = {}
        for path, (old_mode, new_mode, old_blob, new_blob) in sorted(entries.items()):
            change = _Change(
                old.version(path, old_mode, old_blob), new.version(path, new_mode, new_blob)
            )
            # A file that one checkpoint left out was not added or removed, whatever the trees say.
            unknown = (not change.old and old.left_out(path)) or (
                not change.new and new.left_out(path)
            )
            if change.old != change.new and not unknown:
                found[path.removeprefix(self._prefix)] = change
        if len(found) > MAX_CHANGES:
            raise SystemExit(f"More than {MAX_CHANGES:,} files changed.")
        return found

    def count_lines(self) -> dict[str, tuple[int, int]]:
        lines = self._fields("diff-tree", "-r", "-z", "--no-renames", "--numstat", *self._ids)
        return {
            path.removeprefix(self._prefix): (int(added), int(removed))
            for added, removed, path in (line.split("\t", 2) for line in lines)
            if added != "-"
        }
