"""The Slack stand-in's files: the three steps of an upload, and downloads."""

from __future__ import annotations

import asyncio
import mimetypes

from aiohttp import web

from .chat_model import Json, Message
from .chat_server import Refusal
from .slack_content import Content, error, read_content
from .slack_wire import File
from .slack_writing import SlackWriting

MAX_FILE = 1 << 30
LOGIN_PAGE = "<!DOCTYPE html><html><head><title>Sign in</title></head></html>"


class SlackFiles(SlackWriting):
    def __init__(self, token: str, app_token: str) -> None:
        super().__init__(token, app_token)
        self.share_delay = 0.05  # Slack shares a file some time after it has answered the call.
        self._shares: list[asyncio.TimerHandle] = []

    def _get_upload_url(self, params: Json) -> Json:
        name, length = params.get("filename"), str(params.get("length"))
        if not name or not length.isdecimal() or not int(length):
            raise error("invalid_arguments")
        if int(length) > MAX_FILE:
            raise error("file_upload_size_restricted")
        file = File(self._new_id("F"), str(name), self.bot_id, int(length))
        file.mime_type = mimetypes.guess_type(file.name)[0] or file.mime_type
        file.kind = "photo" if file.mime_type.startswith("image/") else "document"
        self.files[file.id] = file
        return {"file_id": file.id, "upload_url": f"{self.origin}/upload/v1/{file.id}"}

    def _upload(self, file_id: str, data: bytes) -> web.Response:
        file = self.files.get(file_id)
        if not file or file.completed:
            raise Refusal(404, "file_not_found")
        if len(data) != file.size:
            raise Refusal(400, "length_mismatch")
        file.data = data
        return web.Response(text=f"OK - {len(data)}")

    def _complete_upload(self, params: Json) -> Json:
        listed = params.get("files")
        if not (listed and isinstance(listed, list) and all(isinstance(f, dict) for f in listed)):
            raise error("invalid_arguments")
        files = [self.files.get(str(item.get("id"))) for item in listed]
        if not all(file and file.data and not file.completed for file in files):
            raise error("file_not_found")
        if target := params.get("channel_id") or params.get("channels"):
            # Blocks count only without a comment.
            comment = params.get("initial_comment")
            given = {"text": comment} if comment else {"blocks": params.get("blocks")}
            content = read_content(given) if any(given.values()) else Content()
            message = self._bot_message(self._writable(target).id, params, content)
            loop = asyncio.get_running_loop()
            self._shares.append(loop.call_later(self.share_delay, self._share, message, files))
        for file, item in zip(files, listed, strict=True):
            file.completed, file.title = True, item.get("title") or file.name
        return {"files": [self._file_json(file) | {"shares": {}} for file in files]}

    def _share(self, message: Message, files: list[File]) -> None:
        message.id = self._new_ts()
        message.attachments = tuple(file.attachment() for file in files)
        message.extra["subtype"] = "file_share"
        for file in files:
            file.shared_in = message
        self._post(message)

    def _file_info(self, params: Json) -> Json:
        file = self.files.get(str(params.get("file")))
        if not file or not file.completed:
            raise error("file_not_found")
        shares = {}
        if message := file.shared_in:
            if (message.chat_id, message.id) not in self._live:
                raise error("file_deleted")
            share = {"ts": message.id}
            if message.thread_id:
                share["thread_ts"] = message.thread_id
            audience = "public" if self.chats[message.chat_id].type == "channel" else "private"
            shares = {audience: {message.chat_id: [share]}}
        return {"file": self._file_json(file) | {"shares": shares}}

    def _download(self, file_id: str, token: str) -> web.Response:
        if token != self.token or "files:read" not in self.scopes:
            return web.Response(text=LOGIN_PAGE, content_type="text/html")
        file = self.files.get(file_id)
        if not file or not file.completed:
            raise Refusal(404, "file_not_found")
        return web.Response(body=file.data, content_type=file.mime_type)
