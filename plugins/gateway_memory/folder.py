"""The files of one owner's notes. No link in the folder is followed, so no path leads out."""

import codecs
import contextlib
import errno
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from gateway_memory.notes import SUFFIX, is_name, not_utf8

_MAX_READ_BYTES = 2**20
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, name: str) -> tuple[str, os.stat_result]:
        """Raises `FileNotFoundError` also for what is no plain file, or lies behind a link."""
        with self._locate(name) as (parent, file):
            _require_file(parent, file)
            descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        with os.fdopen(descriptor, "rb") as stream:
            status = os.fstat(descriptor)
            data = stream.read(min(status.st_size, _MAX_READ_BYTES))
        whole = len(data) == status.st_size  # If not, it may end within a character.
        try:
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=whole)
        except UnicodeDecodeError as error:
            raise OSError(f"{not_utf8(error)}; save the file as UTF-8, or delete it") from None
        return text.replace("\0", ""), status

    def write(self, name: str, text: str) -> None:
        """Replace a note, all or nothing. One that is not text stays: nobody has seen its words."""
        with contextlib.suppress(FileNotFoundError, PermissionError):
            self.read(name)
        draft = f".{uuid.uuid4().hex}.draft"
        with self._locate(name, create=True) as (parent, file):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            try:
                with os.fdopen(descriptor, "wb") as stream:
                    stream.write(text.encode(errors="replace"))
                    stream.flush()
                    os.fsync(descriptor)
                os.replace(draft, file, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                os.unlink(draft, dir_fd=parent)
                raise
            os.fsync(parent)

    def delete(self, name: str) -> None:
        with self._locate(name) as (parent, file):
            _require_file(parent, file)
            os.unlink(file, dir_fd=parent)

    def touch(self, name: str) -> None:
        with self._locate(name) as (parent, file):
            os.utime(file, dir_fd=parent, follow_symlinks=False)

    @contextlib.contextmanager
    def _locate(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The descriptor of a note's directory, and the name of its file."""
        *directories, file = f"{name}{SUFFIX}".split("/")
        if create:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as opened:
            parent = os.open(self.path, _DIRECTORY)
            opened.callback(os.close, parent)
            for directory in directories:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(directory, 0o700, dir_fd=parent)
                if not stat.S_ISDIR(os.lstat(directory, dir_fd=parent).st_mode):
                    raise FileNotFoundError(errno.ENOENT, f"{directory} is a link or a file")
                parent = os.open(directory, _DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                opened.callback(os.close, parent)
            yield parent, file


def name_of(path: str) -> str | None:
    """The name of the note that a file of this path would be."""
    name = path.removesuffix(SUFFIX)
    return name if name != path and is_name(name) else None


def _require_file(parent: int, file: str) -> None:
    if not stat.S_ISREG(os.lstat(file, dir_fd=parent).st_mode):
        raise FileNotFoundError(errno.ENOENT, f"{file} is not a plain file")
