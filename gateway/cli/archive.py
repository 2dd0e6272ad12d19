"""A backup: a gzipped tar of manifest.json, gateway.toml and state/."""

import contextlib
import gzip
import io
import json
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import click

from gateway.base.version import version
from gateway.host.paths import open_private
from gateway.links import keys
from gateway.machines import records
from gateway.sandboxes import plan
from gateway.store import restores, schema
from gateway.store.database import FILE_NAME
from gateway.store.snapshot import copy_database, open_existing

_FORMAT = 1
_MANIFEST, _CONFIG, _STATE = "manifest.json", "gateway.toml", "state"
_MAX_TEXT = 2 * 2**20
_SQLITE_HEADER = b"SQLite format 3\0"
_SIDE_FILES = ("-wal", "-shm", "-journal")
_PREVIOUS_PREFIX, _TEMP_PREFIX = "before-restore-", ".backup-"
#: What belongs to live processes, is made again, or is kept by git. The rest is the user's.
_NOT_DATA = frozenset(
    {"gateway.lock", "host", "last-good", "logs", "terminals", "typing", "updates", "worktrees"}
    | {"private"}  # Plugins keep logins there. Of all that, a backup holds only the fleet's keys.
    # Confined agents' homes hold logins too, and whatever else they like to put there.
    | {"confined", "sandbox-runtime"}
)


def entries(state_dir: Path) -> list[Path]:
    """The files and folders of a state directory that hold data."""
    at_top = [
        path
        for path in sorted(state_dir.iterdir())
        if path.name not in _NOT_DATA and not path.name.startswith((_PREVIOUS_PREFIX, _TEMP_PREFIX))
    ]
    below = [*plan.all_attachments(state_dir), state_dir / keys.FOLDER]
    return at_top + [folder for folder in below if folder.is_dir() and any(folder.iterdir())]


def write(target: Path, state_dir: Path, config: str | None) -> tuple[int, list[str]]:
    """Return how many files went in, and the names of those that could not."""
    if not (state_dir / FILE_NAME).exists():
        raise click.ClickException(f"There is nothing to back up: {state_dir} has no database.")
    if os.path.lexists(target):
        raise click.ClickException(f"{target} already exists.")
    if not target.parent.is_dir():
        raise click.ClickException(f"There is no folder {target.parent}.")
    if target.resolve().is_relative_to(state_dir.resolve()):
        raise click.ClickException(f"A backup belongs outside {state_dir}.")
    manifest = {"format": _FORMAT, "version": version(), "created_at": time.time()}
    count, skipped = 0, []
    with tempfile.TemporaryDirectory(prefix=_TEMP_PREFIX, dir=target.parent) as work:
        draft = Path(work, "archive")
        with open(draft, "wb", opener=open_private) as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6) as tar:
                _add_text(tar, _MANIFEST, json.dumps(manifest))
                if config is not None:
                    _add_text(tar, _CONFIG, config)
                for path in _files(state_dir):
                    name = path.relative_to(state_dir).as_posix()
                    with contextlib.suppress(FileNotFoundError):  # The gateway has tidied it away.
                        if path.parent == state_dir or stat.S_ISREG(path.lstat().st_mode):
                            _add_file(tar, f"{_STATE}/{name}", path, Path(work, "copy"))
                            count += 1
                        else:
                            skipped.append(name)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    return count, skipped


def config_in(file: Path) -> str | None:
    """Also makes sure that the file is a whole backup that this release can read."""
    with _opened(file) as tar:
        if json.loads(_text(tar, _MANIFEST))["format"] > _FORMAT:
            raise click.ClickException(f"{file} was made by a later release. Update first.")
        with gzip.open(file) as stream:  # gzip's checksum is only compared at the very end.
            stream.seek(0, os.SEEK_END)
        return _text(tar, _CONFIG) if _CONFIG in tar.getnames() else None


@contextlib.contextmanager
def unpacked(file: Path, state_dir: Path) -> Iterator[Path]:
    """A temporary folder with the backup's data, found sound and marked as restored."""
    with tempfile.TemporaryDirectory(prefix=_TEMP_PREFIX, dir=state_dir) as work:
        with _opened(file) as tar:
            for member in tar:
                if member.name not in (_MANIFEST, _CONFIG):
                    _extract(tar, member, Path(work))
            _require_usable(Path(work, FILE_NAME))
            with contextlib.closing(sqlite3.connect(Path(work, FILE_NAME))) as db, db:
                restores.record(db, time.time())
                # Whatever runs on a machine now is not what this data remembers of it.
                records.owe_stops(db, [machine.name for machine in records.known(db)])
        yield Path(work)


def swap(state_dir: Path, staged: Path) -> Path | None:
    """Put the staged data in place. Return where the earlier data went, if there was any."""
    aside = None
    if earlier := entries(state_dir):
        prefix = time.strftime(f"{_PREVIOUS_PREFIX}%Y%m%d-")
        aside = Path(tempfile.mkdtemp(prefix=prefix, dir=state_dir))
        for path in earlier:
            _move(path, aside / path.relative_to(state_dir))
    for path in entries(staged):
        _move(path, state_dir / path.relative_to(staged))
    return aside


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    source.rename(target)


def _files(state_dir: Path) -> Iterator[Path]:
    """The database comes first, so that the files which it mentions are there. A link is followed
    only at the top, where it is the operator who made it."""
    database = state_dir / FILE_NAME
    yield database
    for entry in entries(state_dir):
        if entry.is_file() and entry != database and not _is_sqlite_side_file(entry):
            yield entry
        for folder, subfolders, names in os.walk(entry):
            if "CACHEDIR.TAG" in names:
                subfolders.clear()
                continue
            links = [name for name in subfolders if Path(folder, name).is_symlink()]
            paths = (Path(folder, name) for name in sorted(names + links))
            yield from (path for path in paths if not _is_sqlite_side_file(path))


def _is_sqlite_side_file(path: Path) -> bool:
    main = path.name.rpartition("-")[0]
    return path.name.endswith(_SIDE_FILES) and _is_database(path.parent / main)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _add_file(tar: tarfile.TarFile, name: str, path: Path, copy: Path) -> None:
    """Adds a copy of the file, which cannot change its size while it is being read."""
    copy.unlink(missing_ok=True)
    modified, ours = path.stat().st_mtime, name == f"{_STATE}/{FILE_NAME}"
    try:
        if ours or _is_database(path):
            copy_database(path, copy)
        else:
            shutil.copyfile(path, copy)
    except sqlite3.Error as error:
        if ours or error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise click.ClickException(f"{path} cannot be copied: {error}") from None
        shutil.copyfile(path, copy)  # Such as a broken database that somebody sent to a chat.
    with copy.open("rb") as content:
        tar.addfile(_header(name, copy.stat().st_size, modified), content)


def _add_text(tar: tarfile.TarFile, name: str, text: str) -> None:
    tar.addfile(_header(name, len(text.encode()), time.time()), io.BytesIO(text.encode()))


def _header(name: str, size: int, modified: float) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.size, header.mtime, header.mode = size, int(modified), 0o600
    return header


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tarfile.TarFile]:
    damage = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, sqlite3.Error)
    try:
        with tarfile.open(file, "r:gz") as tar:
            yield tar
    except (*damage, KeyError, TypeError, ValueError) as error:
        raise click.ClickException(f"{file} is damaged, or is no backup: {error}") from None


def _text(tar: tarfile.TarFile, name: str) -> str:
    member = tar.getmember(name)
    if member.size > _MAX_TEXT or not (content := tar.extractfile(member)):
        raise ValueError(f"its {name} cannot be read")
    return content.read().decode()


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    top, *parts = PurePosixPath(member.name).parts
    if top != _STATE or not parts or ".." in parts or not member.isfile():
        raise ValueError(f"it holds {member.name!r}")
    for depth in range(1, len(parts)):
        root.joinpath(*parts[:depth]).mkdir(0o700, exist_ok=True)
    target = root.joinpath(*parts)
    with open(target, "wb", opener=open_private) as file:
        shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), file)
    os.utime(target, (member.mtime, member.mtime))


def _require_usable(database: Path) -> None:
    with contextlib.closing(open_existing(database)) as db:
        if fault := schema.corruption(db):
            raise ValueError(f"its database is corrupt: {fault}")
        if schema.is_from_later_release(db):
            raise click.ClickException("The backup is of a later release. Update first.")
