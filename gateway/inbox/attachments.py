"""Fetching a message's files to where the agent can read them."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from gateway.app.context import Context
from gateway.base.backoff import backoff
from gateway.base.markdown import escape
from gateway.base.tasks import describe
from gateway.base.wording import prose, size
from gateway.channels.running import Channels
from gateway.contract.channel import ChannelError, Refused, RetryLater
from gateway.contract.extension import UserError
from gateway.contract.messages import Attachment
from gateway.contract.views import Address
from gateway.plugins.extensions import Extensions

_KEEP_TRYING = 120.0
_DOWNLOAD_PATIENCE = 120.0
_TRANSCRIBE_PATIENCE = 300.0
_LARGEST_IMAGE = 3_700_000  # Models take 5 MB of base64.
_ALL_IMAGES = 9_000_000  # The host takes a line of 16 MiB.
_MAGIC = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"WEBP": "webp"}


@dataclass
class Fetched:
    lines: list[str] = field(default_factory=list)  #: For the prompt.
    images: list[tuple[str, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  #: For the chat.
    usable: bool = False
    image_bytes: int = 0


class Fetcher:
    def __init__(self, context: Context, channels: Channels, extensions: Extensions) -> None:
        self._context, self._channels, self._extensions = context, channels, extensions

    async def fetch(self, at: Address, attachments: list[Attachment], folder: Path) -> Fetched:
        fetched = Fetched()
        for number, attachment in enumerate(attachments):
            name = _safe_name(attachment.name)
            file = folder / (f"{number + 1}-{name}" if len(attachments) > 1 else name)
            try:
                length = await self._download(at, attachment, file)
                if attachment.kind == "voice":
                    await self._hear(attachment, file, fetched)
                else:
                    await self._see(file, length, fetched)
                fetched.usable = True
            except UserError as error:
                fetched.notices.append(f"⚠️ {escape(name)} was left out: {prose(str(error))}")
                fetched.lines.append(f"[The attached file {name} could not be passed on.]")
        return fetched

    async def _download(self, at: Address, attachment: Attachment, file: Path) -> int:
        configured = self._context.config.limits.attachment_mb * 2**20
        limit = min(configured, self._channels.limits(at.channel).download_bytes)
        length, give_up_at = attachment.size or 0, time.monotonic() + _KEEP_TRYING
        for pause in backoff(0.5, 15):
            if length > limit:
                raise UserError(
                    f"it is {size(length)}, and the limit is {size(limit)}. Put it in the "
                    "workspace some other way, and tell the agent its path."
                )
            try:
                await asyncio.to_thread(file.parent.mkdir, parents=True, exist_ok=True)
                if not (link := self._channels.get(at.channel)):  # A reload may have replaced it.
                    raise ChannelError("the channel is not running")
                async with link.calling(at.chat, _DOWNLOAD_PATIENCE) as channel:
                    await channel.download(attachment, file)
                if (length := (await asyncio.to_thread(file.stat)).st_size) <= limit:
                    break
                await asyncio.to_thread(file.unlink)
            except (ChannelError, OSError) as error:
                if isinstance(error, Refused | OSError) or time.monotonic() > give_up_at:
                    raise UserError(f"it could not be fetched ({describe(error)}).") from None
                await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)
        return length

    async def _see(self, file: Path, length: int, fetched: Fetched) -> None:
        fetched.lines.append(f"[Attached file: {file}]")
        fits = length <= _LARGEST_IMAGE and fetched.image_bytes + length <= _ALL_IMAGES
        if fits and (kind := await asyncio.to_thread(_image_kind, file)):
            fetched.images.append((str(file), f"image/{kind}"))
            fetched.image_bytes += length

    async def _hear(self, attachment: Attachment, file: Path, fetched: Fetched) -> None:
        for plugin, extension in self._extensions.of_plugins():
            try:
                async with asyncio.timeout(_TRANSCRIBE_PATIENCE):
                    words = await extension.transcribe(attachment, file)
            except UserError:
                raise
            except Exception as error:
                plugin.failed(error)
                raise UserError(f"it could not be transcribed ({describe(error)}).") from None
            if words is not None:
                if not words.strip():
                    raise UserError("no words could be made out in it.")
                fetched.lines.append(f"[Voice note, transcribed]\n{words}")
                fetched.notices.append(f"🎙 {escape(words)}")
                return
        raise UserError("no plugin transcribes voice notes here. Please type it instead.")


def _safe_name(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", name.replace("\\", "/").rpartition("/")[2]).lstrip(".-")
    return name.encode()[-120:].decode(errors="ignore") or "file"


def _image_kind(file: Path) -> str | None:
    """By its content: a model refuses the whole conversation over one mislabelled image."""
    with file.open("rb") as stream:
        head = stream.read(12)
    head = head[8:] if head.startswith(b"RIFF") else head
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)
