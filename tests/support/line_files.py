"""The files that a LINE bot sends, which are addresses that someone then has to fetch."""

from __future__ import annotations

import asyncio
import re
from urllib.parse import unquote

import aiohttp
from yarl import URL

from .chat_model import Attachment, Json
from .line_chats import LineChats

MAX_IMAGE_BYTES = 10_000_000
MAX_PREVIEW_BYTES = 1_000_000
FETCH_SECONDS = 10
_JPEG_OR_PNG = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")


class LineFiles(LineChats):
    """The part of `LineAPI` that fetches. `public_url` stands for a tunnel to `webhook_url`."""

    def __init__(self) -> None:
        super().__init__()
        self.public_url = "https://bot.example.org"
        self.broken_images: list[tuple[str, str]] = []  # An address, and what is wrong with it.
        self.broken_links: list[tuple[str, str]] = []

    async def _image(self, message: Json) -> tuple[Attachment, ...]:
        """LINE accepts an image message without looking, so a bad picture is only noted."""
        limits = {"previewImageUrl": MAX_PREVIEW_BYTES, "originalContentUrl": MAX_IMAGE_BYTES}
        for key, limit in limits.items():
            try:
                file = await self._fetch(message[key], "photo")
                if not file.data.startswith(_JPEG_OR_PNG):
                    raise ValueError("neither JPEG nor PNG")
                if len(file.data) > limit:
                    raise ValueError(f"{key} is over {limit} bytes")
            except ValueError as error:
                self.broken_images.append((message[key], str(error)))
                return ()
        return (file,)

    async def _linked_files(self, text: str) -> tuple[Attachment, ...]:
        files = []
        for address in re.findall(rf"{re.escape(self.public_url)}/\S+", text):
            try:
                files.append(await self._fetch(address, "document"))
            except ValueError as error:
                self.broken_links.append((address, str(error)))
        return tuple(files)

    async def _fetch(self, address: str, kind: str) -> Attachment:
        if not address.startswith(f"{self.public_url}/") or not self.webhook_url:
            raise ValueError("not an address of the bot")
        path = address.removeprefix(self.public_url).partition("#")[0]
        local = URL(f"{URL(self.webhook_url).origin()}{path}", encoded=True)
        try:
            # A redirect could lead away from loopback.
            async with (
                asyncio.timeout(FETCH_SECONDS),
                self._http.get(local, allow_redirects=False) as response,
            ):
                data = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ValueError(repr(error)) from None
        if response.status != 200:
            raise ValueError(f"status {response.status}")
        return Attachment(kind, unquote(local.raw_name), data, response.content_type)
