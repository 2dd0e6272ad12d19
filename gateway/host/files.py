"""The `file.*` operations. They block, and import only the standard library.

Run as a script, this file answers one request from stdin. That is how a gateway reaches the files
of a host that is too old to have these operations.
"""

import errno
import json
import os
import shutil
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

Reply = tuple[dict[str, Any], bytes]

#: The most that one request reads or writes. A reply has to fit in the 1 MiB that `run` keeps.
CHUNK = 2**19


def perform(op: str, fields: Mapping[str, Any], body: bytes) -> Reply:
    """A refusal by the file system is an answer, with its `errno`, and no failure of the host."""
    try:
        return OPERATIONS[op](fields, body)
    except OSError as error:
        return {"errno": error.errno, "strerror": error.strerror or str(error)}, b""
    except ValueError as error:  # A path with a null character, or a pattern that is none.
        return {"errno": errno.EINVAL, "strerror": str(error)}, b""


def _stat(fields: Mapping[str, Any], _: bytes) -> Reply:
    return _describe(Path(os.path.realpath(fields["path"]))), b""


def _resolve(fields: Mapping[str, Any], _: bytes) -> Reply:
    return {
        "paths": [os.path.realpath(Path(fields["path"], path)) for path in fields["paths"]]
    }, b""


def _glob(fields: Mapping[str, Any], _: bytes) -> Reply:
    found = []
    for path in Path(fields["path"]).glob(fields["pattern"]):
        with suppress(OSError):  # The file has just been deleted, or is a broken link.
            found.append(_describe(path))
    found.sort(key=lambda file: (file["modified_at"], file["path"]), reverse=True)
    return {"files": found[: fields["limit"]]}, b""


def _read(fields: Mapping[str, Any], _: bytes) -> Reply:
    with open(fields["path"], "rb", opener=_open_regular) as file:
        file.seek(fields["offset"])
        return {}, file.read(min(fields["limit"], CHUNK))


def _write(fields: Mapping[str, Any], body: bytes) -> Reply:
    Path(fields["path"]).parent.mkdir(parents=True, exist_ok=True)
    with open(fields["path"], "r+b" if fields["offset"] else "wb", opener=_open_regular) as file:
        file.seek(fields["offset"])
        file.write(body)
    return {}, b""


def _which(fields: Mapping[str, Any], _: bytes) -> Reply:
    return {"path": shutil.which(fields["program"], path=fields["search"])}, b""


def _nearest(fields: Mapping[str, Any], _: bytes) -> Reply:
    start = Path(os.path.realpath(fields["path"]))
    candidates = (str(folder / fields["name"]) for folder in (start, *start.parents))
    return {"path": next(filter(os.path.exists, candidates), None)}, b""


def _describe(path: Path) -> dict[str, Any]:
    status = path.stat()
    kind = {stat.S_IFREG: "file", stat.S_IFDIR: "folder"}.get(stat.S_IFMT(status.st_mode), "other")
    return {
        "path": str(path),
        "kind": kind,
        "bytes": status.st_size,
        "modified_at": status.st_mtime,
    }


def _open_regular(path: str, flags: int) -> int:
    """A named pipe or a device could block its reader for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file")
    return descriptor


OPERATIONS = {
    "file.stat": _stat,
    "file.resolve": _resolve,
    "file.glob": _glob,
    "file.read": _read,
    "file.write": _write,
    "file.which": _which,
    "file.nearest": _nearest,
}

if __name__ == "__main__":
    _request = json.loads(sys.stdin.buffer.readline())
    _header, _body = perform(_request["op"], _request, sys.stdin.buffer.read())
    sys.stdout.buffer.write(b"%s\n%s" % (json.dumps(_header).encode(), _body))
