"""Files on their way to a chat. They are copied first, so that a late delivery is still right."""

import asyncio
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from gateway.base.redaction import Redactor
from gateway.base.wording import size
from gateway.config.model import LiveConfig
from gateway.contract.extension import MemoryFile, UserError
from gateway.hosts.workspace import Workspace
from gateway.kit.sendable import refuse_own_file

_MAX_FILES = 10


class OutboxFiles:
    def __init__(self, config: LiveConfig, redact: Redactor) -> None:
        self._config, self._redact = config, redact
        self.folder = config.current.state_dir / "outbox"

    async def copy(
        self, source: Workspace, files: Sequence[Path | MemoryFile], limit: int
    ) -> tuple[str, ...]:
        """Check and copy files of at most `limit` bytes each, or refuse them all."""
        if len(files) > _MAX_FILES:
            raise UserError(f"At most {_MAX_FILES} files go in one message.")
        contents = [(file.name, await self._checked(source, file, limit)) for file in files]
        return tuple([await self.save(name, data) for name, data in contents])

    async def save(self, name: str, data: bytes, subfolder: str | None = None) -> str:
        target = self.folder / (subfolder or uuid.uuid4().hex) / name
        await asyncio.to_thread(target.parent.mkdir, parents=True, exist_ok=True)
        await asyncio.to_thread(target.write_bytes, data)
        return str(target)

    async def discard(self, copies: Sequence[str]) -> None:
        for copy in copies:
            await asyncio.to_thread(shutil.rmtree, Path(copy).parent, ignore_errors=True)

    async def _checked(self, source: Workspace, file: Path | MemoryFile, limit: int) -> bytes:
        if isinstance(file, MemoryFile):
            data = await asyncio.to_thread(self._encode, file)
        else:
            data = await self._read(source, file, limit + 1)
        if not data:
            raise UserError(f"{file.name} is empty, and a chat takes no empty file.")
        if len(data) > limit:
            raise UserError(f"{file.name} is larger than this chat's limit of {size(limit)}.")
        if await asyncio.to_thread(self._redact.finds, data):
            raise UserError(f"{file.name} holds a configured secret, so it was not sent.")
        return data

    def _encode(self, file: MemoryFile) -> bytes:
        if file.name in ("", ".", "..") or "/" in file.name:
            raise UserError(f"{file.name!r} is not the name of a file.")
        if isinstance(file.content, bytes):
            return file.content
        return self._redact(file.content).encode(errors="replace")

    async def _read(self, source: Workspace, file: Path, limit: int) -> bytes:
        try:
            found = await source.stat(file)
            if not found or found.kind != "file":
                raise UserError(f"There is no file {file}.")
            refuse_own_file(found.path, source.own_files or self._config.current.protected)
            return await source.read(found.path, limit=limit)
        except OSError as error:
            raise UserError(f"{file.name} cannot be read: {error.strerror or error}.") from None
