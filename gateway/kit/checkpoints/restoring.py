"""Comparing checkpoints and restoring files. This runs on the workspace's host, so it stands alone.

`taking.py` says what a checkpoint is. Here a name starts at the workspace, and a path at the top of
the repository. The agent can write to a store, so nothing that is read from one is trusted.
"""

import fcntl
import hashlib
import json
import os
import stat
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

Status = Literal["ready", "restored", "same", "edited", "blocked", "expired", "failed"]
Kind = Literal["added", "changed", "removed"]

MAX_CHANGES = 5000

_EXPIRED = "The checkpoint is no longer kept."
_LINK = "120000"
_MAX_READ = 64 * 2**20  # No checkpoint holds a file as large.
_TEMPORARY = ".gateway-undo.tmp"


class _Version(NamedTuple):
    blob: str
    mode: int | None  #: None for a symbolic link.


_FOLDER, _SPECIAL = _Version("folder", None), _Version("special", None)


class _Change(NamedTuple):
    """A file's version in each of two checkpoints; None where there was no such file."""

    old: _Version | None
    new: _Version | None

    @property
    def kind(self) -> Kind:
        return "changed" if self.old and self.new else "removed" if self.old else "added"


def changes(place: dict[str, str], before: str, after: str) -> list[tuple[str, Kind, int, int]]:
    comparison = _Comparison(place, before, after)
    lines = comparison.count_lines()
    return [
        (_readable(name), change.kind, *lines.get(name, (0, 0)))
        for name, change in comparison.changes.items()
    ]


def restore(
    place: dict[str, str], before: str, after: str, only: list[str] | None, dry_run: bool
) -> list[tuple[str, Kind, Status]]:
    comparison = _Comparison(place, before, after)
    chosen = None if only is None else set(only)
    files = {
        name: change
        for name, change in comparison.changes.items()
        if chosen is None or _readable(name) in chosen
    }
    with open(f"{place['store']}/lock") as lock:  # No checkpoint sees half of an undo.
        fcntl.flock(lock, fcntl.LOCK_EX)
        restorer = _Restorer(f"{place['top']}/{place['prefix']}", comparison, files)
        statuses = restorer.plan() if dry_run else restorer.restore()
    return [(_readable(name), change.kind, statuses[name]) for name, change in files.items()]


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
        return not self._left_out.isdisjoint([path, *(f"{folder}/" for folder in _above(path))])


class _Comparison:
    def __init__(self, place: dict[str, str], before: str, after: str) -> None:
        self._store, self._top, self.prefix = place["store"], place["top"], place["prefix"]
        self._ids = before, after
        self.old, self.new = (_Notes(self._git("cat-file", "commit", id)) for id in self._ids)
        self.changes = self._compare()

    def count_lines(self) -> dict[str, tuple[int, int]]:
        lines = self._fields("diff-tree", "-r", "-z", "--no-renames", "--numstat", *self._ids)
        return {
            path.removeprefix(self.prefix): (int(added), int(removed))
            for added, removed, path in (line.split("\t", 2) for line in lines)
            if added != "-"
        }

    def missing(self, blobs: set[str]) -> set[str]:
        found = self._git("cat-file", "--batch-check=%(objectname)", stdin="\n".join(blobs))
        return blobs - set(found.decode().splitlines())

    @contextmanager
    def reader(self) -> Iterator[Callable[[str], bytes | None]]:
        """A function that gives a blob's content, or None if that is gone or damaged."""
        with self._start("cat-file", "--batch=%(objectsize)") as git:

            def read(blob: str) -> bytes | None:
                assert git.stdin and git.stdout
                os.write(git.stdin.fileno(), f"{blob}\n".encode())
                if not (size := git.stdout.readline().strip()).isdigit():
                    return None
                content = git.stdout.read(int(size) + 1)[:-1]
                return content if self.blob_of(content) == blob else None

            yield read

    def blob_of(self, content: bytes) -> str:
        algorithm = "sha1" if len(self._ids[0]) == 40 else "sha256"
        return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()

    def _start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        # No protocol is allowed, so no config can make git run a program to fetch an object.
        env |= {"GIT_DIR": self._store, "GIT_ALLOW_PROTOCOL": ""}
        # The index is unreadable for a moment while a checkpoint is taken. Git wants it only for
        # .gitattributes, which it also finds from the top of the repository.
        env |= {"GIT_INDEX_FILE": f"{self._store}/no-index"}
        argv = ["git", "-c", "core.fsmonitor=false", *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            argv, cwd=self._top, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )

    def _git(self, *arguments: str, stdin: str = "") -> bytes:
        output, _ = (git := self._start(*arguments)).communicate(stdin.encode())
        if git.returncode:
            raise SystemExit(_EXPIRED)
        return output

    def _fields(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._git(*arguments)).split("\0")[:-1]

    def _compare(self) -> dict[str, _Change]:
        old, new = self.old, self.new
        fields = self._fields("diff-tree", "-r", "-z", "--no-renames", *self._ids)
        entries = {
            path: line[1:].split()[:4] for line, path in zip(fields[::2], fields[1::2], strict=True)
        }
        # A mode may have changed in a way that git does not record.
        other_modes = {path for path, _ in old.modes.items() ^ new.modes.items()} - entries.keys()
        if other_modes or old.usual_mode != new.usual_mode:
            for line in self._fields("ls-tree", "-r", "-z", self._ids[1]):
                about, path = line.split("\t", 1)
                mode, _, blob = about.split()
                entries.setdefault(path, [mode, mode, blob, blob])
        found = {}
        for path, (old_mode, new_mode, old_blob, new_blob) in sorted(entries.items()):
            was, became = (
                old.version(path, old_mode, old_blob),
                new.version(path, new_mode, new_blob),
            )
            # A file that one checkpoint left out was not added or removed, whatever the trees say.
            unknown = (not was and old.left_out(path)) or (not became and new.left_out(path))
            if was != became and not unknown and self._is_inside(path):
                found[path.removeprefix(self.prefix)] = _Change(was, became)
        if len(found) > MAX_CHANGES:
            raise SystemExit(f"More than {MAX_CHANGES:,} files changed.")
        return found

    def _is_inside(self, path: str) -> bool:
        steps = path.lower().split("/")
        return path.startswith(self.prefix) and {"", ".", "..", ".git"}.isdisjoint(steps)


class _Restorer:
    """Gives files their old version, where they still have their new one."""

    def __init__(self, root: str, comparison: _Comparison, files: dict[str, _Change]) -> None:
        self._root, self._comparison, self._files = root, comparison, files
        blobs = {version.blob for change in files.values() for version in change if version}
        self._missing = comparison.missing(blobs)
        self._old_folders = {step for name in files if files[name].old for step in _above(name)}
        #: The files that are taken for deleted already, with their inodes.
        self._deleting: dict[str, int] = {}

    def plan(self) -> dict[str, Status]:
        statuses = {}
        for name in self._deletions_first():
            statuses[name] = self._status(name)
            if statuses[name] == "ready" and not self._files[name].old:
                self._deleting[name] = os.lstat(self._root + name).st_ino
        return statuses

    def restore(self) -> dict[str, Status]:
        """Each file is replaced whole, so after a crash it is enough to run this again."""
        statuses = {}
        with self._comparison.reader() as read:
            for name in self._deletions_first():
                try:
                    if old := self._files[name].old:
                        statuses[name] = self._write(name, read(old.blob), old.mode)
                    else:
                        statuses[name] = self._delete(name)
                except OSError:
                    statuses[name] = "failed"
        return statuses

    def _deletions_first(self) -> list[str]:
        return sorted(self._files, key=lambda name: self._files[name].old is not None)

    def _status(self, name: str) -> Status:
        old, new = self._files[name]
        try:
            now = self._version(name)
        except NotADirectoryError:
            return "same" if not old else "edited" if new else "blocked"
        except OSError:
            return "failed"
        if now is _FOLDER:
            if old and not new and not self._holds_nothing(name):
                return "blocked"
            now = None
        if now != new:
            return "same" if now == old else "edited"
        # Without its new version, the file could not be put back again.
        lost = any(version.blob in self._missing for version in (old, new) if version)
        return "expired" if lost else "ready"

    def _version(self, name: str) -> _Version | None:
        if not self._deleting.keys().isdisjoint(_above(name)):
            return None
        base = os.path.basename(name)
        with suppress(FileNotFoundError), self._folder_of(name) as folder:
            status = os.lstat(base, dir_fd=folder)
            if status.st_nlink == 1 and status.st_ino in self._deleting.values():
                return None  # Two names differ only in case, and the file system ignores case.
            if stat.S_ISLNK(status.st_mode):
                target = os.fsencode(os.readlink(base, dir_fd=folder))
                return _Version(self._comparison.blob_of(target), None)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_READ:
                return _FOLDER if stat.S_ISDIR(status.st_mode) else _SPECIAL
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(base, flags, dir_fd=folder), "rb") as file:
                return _Version(self._comparison.blob_of(file.read()), stat.S_IMODE(status.st_mode))
        return None

    def _holds_nothing(self, folder: str) -> bool:
        try:
            with os.scandir(self._root + folder) as entries:
                inside = [(f"{folder}/{e.name}", e.is_dir(follow_symlinks=False)) for e in entries]
        except OSError:
            return False
        return all(
            self._holds_nothing(name) if is_folder else name in self._deleting
            for name, is_folder in inside
        )

    @contextmanager
    def _folder_of(self, name: str, *, create: bool = False) -> Iterator[int]:
        """The file's folder, reached through no link: one raises `NotADirectoryError`."""
        folder = os.open(self._root, os.O_DIRECTORY)
        try:
            for step in _above(name):
                base = os.path.basename(step)
                if create:
                    mode = self._comparison.old.folder_modes.get(self._comparison.prefix + step)
                    with suppress(FileExistsError):
                        os.mkdir(base, (mode or 0o777) | stat.S_IRWXU, dir_fd=folder)
                if not stat.S_ISDIR(os.lstat(base, dir_fd=folder).st_mode):
                    raise NotADirectoryError(step)
                outer, folder = folder, os.open(base, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)

    def _delete(self, name: str) -> Status:
        if (status := self._status(name)) != "ready":
            return status
        with self._folder_of(name) as folder:
            os.unlink(os.path.basename(name), dir_fd=folder)
        with suppress(OSError):  # As in git, a folder goes with its last file.
            for step in reversed(_above(name)):
                if step not in self._old_folders:
                    self._remove_folder(step)
        return "restored"

    def _remove_folder(self, name: str) -> None:
        with self._folder_of(name) as folder:
            os.rmdir(os.path.basename(name), dir_fd=folder)

    def _write(self, name: str, content: bytes | None, mode: int | None) -> Status:
        if (status := self._status(name)) != "ready":
            return status
        if content is None:
            return "expired"
        with self._folder_of(name, create=True) as folder, _temporary(folder, content, mode):
            # Writing took a while, in which somebody may have saved the file.
            if (status := self._status(name)) != "ready":
                return status
            if not self._files[name].new and self._version(name) is _FOLDER:
                for empty, _, _ in os.walk(self._root + name, topdown=False):
                    self._remove_folder(empty.removeprefix(self._root))
            os.replace(_TEMPORARY, os.path.basename(name), src_dir_fd=folder, dst_dir_fd=folder)
        return "restored"


@contextmanager
def _temporary(folder: int, content: bytes, mode: int | None) -> Iterator[None]:
    """A file, or with no mode a link. Its name is fixed, so one that a crash left goes too."""

    def remove() -> None:
        with suppress(FileNotFoundError):
            os.unlink(_TEMPORARY, dir_fd=folder)

    remove()
    try:
        if mode is None:
            os.symlink(content, _TEMPORARY, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(_TEMPORARY, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
                file.flush()
                os.fchmod(file.fileno(), mode)
                os.fsync(file)
        yield
    finally:
        remove()


def _above(name: str) -> list[str]:
    """The folders on the way to a file, outermost first."""
    return [name[:end] for end, letter in enumerate(name) if letter == "/"]


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
