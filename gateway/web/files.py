"""Giving a session a file for its next message, and fetching one that its agent has sent."""

import uuid
from dataclasses import asdict, dataclass
from typing import Annotated
from urllib.parse import quote

from aiohttp import web
from pydantic import Field

from gateway.config.model import LiveConfig
from gateway.contract.extension import Params
from gateway.sessions.files import ID_PATTERN
from gateway.sessions.manager import SessionManager
from gateway.store.files import SessionFile
from gateway.web.routes import API, BYTES, Call, Route, read_body

_UPLOAD_TIMEOUT = 300.0

FileId = Annotated[str, Field(pattern=ID_PATTERN)]


class Upload(Params):
    session: str
    name: str = Field(min_length=1, max_length=1000)


class Download(Params):
    session: str
    file: FileId


@dataclass(frozen=True, slots=True)
class LinkedFile(SessionFile):
    url: str  #: A path, from which the same key gets the file.


class Files:
    def __init__(self, config: LiveConfig, sessions: SessionManager) -> None:
        self._config, self._sessions = config, sessions
        self.routes = [
            Route(
                name="sessions.files.post",
                description="Upload a file, to be named in a message's `files`",
                method="POST",
                path=f"{API}/sessions/{{session}}/files",
                params=Upload,
                handle=self._upload,
                admin_only=False,
                takes_bytes=True,
            ),
            Route(
                name="sessions.files.get",
                description="Download a file that was uploaded, or that the agent has sent",
                method="GET",
                path=f"{API}/sessions/{{session}}/files/{{file}}",
                params=Download,
                handle=self._download,
                admin_only=False,
                responses={"200": {"description": "The file.", "content": {BYTES: {}}}},
            ),
        ]

    async def _upload(self, call: Call, params: Upload) -> object:
        session = await call.caller.session(self._sessions, params.session)
        limit = self._config.current.limits.attachment_mb * 2**20
        data = await read_body(call.request, limit, _UPLOAD_TIMEOUT)
        call.verify()
        file = await session.files.add(uuid.uuid4().hex, params.name, data)
        return asdict(linked(session.id, file))

    async def _download(self, call: Call, params: Download) -> web.Response:
        """Never with the file's own type: a page from an agent must not run on this origin."""
        files = (await call.caller.session(self._sessions, params.session)).files
        file = await files.find(params.file)
        saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name)}"}
        return web.Response(body=await files.read(file), content_type=BYTES, headers=saved_as)


def linked(session: str, file: SessionFile) -> LinkedFile:
    return LinkedFile(file.id, file.name, file.size, f"{API}/sessions/{session}/files/{file.id}")
