"""Plugins' static files, such as the dashboard."""

import asyncio
import mimetypes
import re
from pathlib import Path

from aiohttp import web

from gateway.plugins.extensions import Extensions
from gateway.web.responses import HttpError

_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


async def serve(extensions: Extensions, request: web.Request) -> web.Response:
    folder, _, name = request.path.rpartition("/")
    name = name or "index.html"
    for extension in extensions.of_plugins():
        for files in extension.static_files:
            ours = files.path == f"{folder}/" and _NAME.fullmatch(name)
            response = await asyncio.to_thread(_read, files.folder / name) if ours else None
            if response is not None:
                return response
    raise HttpError(404, "There is no such page.")


def _read(file: Path) -> web.Response | None:
    if not file.is_file():
        return None
    kind = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
    charset = "utf-8" if kind.startswith("text/") else None
    return web.Response(body=file.read_bytes(), content_type=kind, charset=charset)
