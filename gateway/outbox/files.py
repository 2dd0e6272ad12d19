"""Files on their way to a chat. They are copied first, so that a late delivery is still right."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from gateway.app.context import Context
from gateway.base.wording import size
from gateway.contract.extension import UserError

_MOST_FILES = 10


def folder(context: Context) -> Path:
    return context.config.state_dir / "outbox"


def stage(context: Context, files: Sequence[Path], largest: int) -> tuple[str, ...]:
    """Check and copy files, or refuse them all. This blocks."""
    if len(files) > _MOST_FILES:
        raise UserError(f"At most {_MOST_FILES} files go in one message.")
    contents = [(file.name, _read(context, file, largest)) for file in files]
    return tuple(str(keep(context, name, data)) for name, data in contents)


def keep(context: Context, name: str, data: bytes, place: str | None = None) -> Path:
    target = folder(context) / (place or uuid.uuid4().hex) / name
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return target


def discard(files: Sequence[str]) -> None:
    for file in files:
        shutil.rmtree(Path(file).parent, ignore_errors=True)


def _read(context: Context, file: Path, largest: int) -> bytes:
    try:
        if any(file.resolve().is_relative_to(path) for path in context.config.protected):
            raise UserError(f"{file.name} is one of the gateway's own files, which are never sent.")
        if not file.is_file():
            raise UserError(f"There is no file {file}.")
        with file.open("rb") as stream:
            data = stream.read(largest + 1)
    except OSError as error:
        raise UserError(f"{file.name} cannot be read: {error.strerror}.") from None
    if not data:
        raise UserError(f"{file.name} is empty, and a chat takes no empty file.")
    if len(data) > largest:
        raise UserError(f"{file.name} is larger than this chat's limit of {size(largest)}.")
    if context.redact.finds(data):
        raise UserError(f"{file.name} holds a configured secret, so it was not sent.")
    return data
