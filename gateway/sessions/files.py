"""Files that callers over HTTP give to a session, and those that its agent has sent.

They lie among the session's attachments, and so expire with them and go when the session does.
"""

import re
import unicodedata
from pathlib import Path, PurePosixPath

from gateway.base.digests import digest
from gateway.base.tasks import describe
from gateway.contract.extension import NotFound, UserError
from gateway.hosts.workspace import Workspace
from gateway.store.files import SessionFile

_ID_LENGTH = 16
ID_PATTERN = f"^[0-9a-f]{{{_ID_LENGTH}}}$"

_MAX_NAME = 240  # File systems take 255 bytes, and a number may go in front.
_MAX_SUFFIX = 16
_JOINERS = "\u200c\u200d"  # Persian and the Indic scripts spell with these.


class SessionFiles:
    def __init__(self, attachments: Workspace) -> None:
        self._attachments = attachments

    async def add(self, key: str, name: str, data: bytes) -> SessionFile:
        """The same `key` gives the same id."""
        file = SessionFile(digest(key, _ID_LENGTH), safe_name(name), len(data))
        try:
            await self._attachments.write(self.path(file), data)
        except OSError as error:
            raise UserError(f"{file.name} could not be saved: {describe(error)}.") from None
        return file

    async def find(self, file_id: str) -> SessionFile:
        """An agent may have put a link in its place, which is not followed."""
        folder = _folder(file_id)
        for found in await self._attachments.glob(folder, "*"):
            root, real = await self._attachments.resolve(".", found.path)
            if found.kind == "file" and real.parent == root / folder:
                return SessionFile(file_id, real.name, found.size)
        raise NotFound(f"This session has no file {file_id}, or no longer.")

    async def read(self, file: SessionFile) -> bytes:
        return await self._attachments.read(self.path(file), limit=file.size)

    def path(self, file: SessionFile) -> Path:
        return self._attachments.root / _folder(file.id) / file.name


def _folder(file_id: str) -> str:
    return f"file-{file_id}"


def safe_name(name: str) -> str:
    """The name in its own script, less whatever a shell or a path would read as syntax."""
    name = unicodedata.normalize("NFC", name.replace("\\", "/").rpartition("/")[2])
    name = re.sub(" +", "_", "".join(c if _is_safe(c) else " " for c in name)).lstrip(".-")
    suffix = PurePosixPath(name).suffix
    suffix = suffix if len(suffix) <= _MAX_SUFFIX else ""
    stem = name.removesuffix(suffix).encode()[: _MAX_NAME - len(suffix.encode())]
    return stem.decode(errors="ignore") + suffix or "file"


def _is_safe(character: str) -> bool:
    """Letters, marks, numbers and pictographs are."""
    kind = unicodedata.category(character)
    return kind[0] in "LMN" or kind == "So" or character in f"._-{_JOINERS}"
