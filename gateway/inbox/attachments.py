"""Fetching a message's files, and putting them on the session's host for its agent to read."""

import asyncio
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gateway.base.backoff import backoff
from gateway.base.markdown import escape
from gateway.base.tasks import describe
from gateway.base.wording import prose, size
from gateway.channels.channels import Channels
from gateway.config.model import LiveConfig
from gateway.contract.channel import ChannelError, Refused, RetryLater
from gateway.contract.extension import UserError
from gateway.contract.messages import Attachment
from gateway.contract.views import Address
from gateway.hosts.workspace import Workspace
from gateway.plugins.hooks import Hooks
from gateway.sessions.files import SessionFiles, safe_name

_RETRY_FOR = 120.0
_DOWNLOAD_TIMEOUT = 120.0
_MAX_IMAGE = 3_700_000  # Models take 5 MB of base64.
_ALL_IMAGES = 9_000_000  # The host takes a line of 16 MiB.
_MAX_IMAGES = 20  # With more in a request, models refuse large ones.
_MAGIC = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"WEBP": "webp"}


@dataclass
class Downloads:
    """What became of a message's files."""

    lines: dict[Attachment, str] = field(default_factory=dict)  #: For the prompt.
    images: list[tuple[str, str]] = field(default_factory=list)  #: Paths and media types.
    notices: list[str] = field(default_factory=list)  #: For the chat.
    usable: bool = False  #: At least one file reached the agent.
    image_bytes: int = 0


class Downloader:
    """Downloads attachments, and has voice notes transcribed."""

    def __init__(self, config: LiveConfig, channels: Channels, hooks: Hooks) -> None:
        self._config, self._channels, self._hooks = config, channels, hooks
        #: Where files lie between the platform and the host.
        self.folder = config.current.state_dir / "private" / "downloads"

    async def fetch(
        self, at: Address, attachments: list[Attachment], workspace: Workspace, target: Path
    ) -> Downloads:
        """Put the files into the folder `target`, on the host of `workspace`."""
        result, scratch = Downloads(), self.folder / uuid.uuid4().hex
        try:
            for number, attachment in enumerate(attachments):
                name = safe_name(attachment.name)
                file = scratch / (f"{number + 1}-{name}" if len(attachments) > 1 else name)
                try:
                    data = await self._download(at, attachment, file)
                    await _write(workspace, target / file.name, data)
                    if attachment.kind == "voice":
                        await self._add_transcript(attachment, file, result)
                    else:
                        _add_file(attachment, target / file.name, data, result)
                    result.usable = True
                except UserError as error:
                    result.notices.append(f"⚠️ {escape(name)} was left out: {prose(str(error))}")
                    result.lines[attachment] = f"[The attached file {name} could not be passed on.]"
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
        return result

    async def _download(self, at: Address, attachment: Attachment, file: Path) -> bytes:
        configured = self._config.current.limits.attachment_mb * 2**20
        limit = min(configured, self._channels.limits(at.channel).download_bytes)
        _check_size(attachment.size or 0, limit)
        pauses, give_up_at = backoff(0.5, 15), time.monotonic() + _RETRY_FOR
        while True:
            try:
                await asyncio.to_thread(file.parent.mkdir, parents=True, exist_ok=True)
                if not (running := self._channels.get(at.channel)):  # A reload may replace it.
                    raise ChannelError("the channel is not running")
                async with running.calling(at.chat, _DOWNLOAD_TIMEOUT) as channel:
                    await channel.download(attachment, file)
                _check_size((await asyncio.to_thread(file.stat)).st_size, limit)
                return await asyncio.to_thread(file.read_bytes)
            except (ChannelError, OSError) as error:
                if isinstance(error, Refused | OSError) or time.monotonic() > give_up_at:
                    raise UserError(f"it could not be fetched ({describe(error)}).") from None
                pause = next(pauses)
                await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)

    async def _add_transcript(self, attachment: Attachment, file: Path, result: Downloads) -> None:
        try:
            words = await self._hooks.transcribe(attachment, file)
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"it could not be transcribed ({describe(error)}).") from None
        if words is None:
            raise UserError("no plugin transcribes voice notes here. Please type it instead.")
        if not words.strip():
            raise UserError("no words could be made out in it.")
        result.lines[attachment] = f"[Voice note, transcribed]\n{words}"
        result.notices.append(f"🎙 {escape(words)}")


async def uploaded(files: SessionFiles, ids: Sequence[str]) -> Downloads:
    """Files that the session has been given over HTTP."""
    result = Downloads()
    for file_id in ids:
        file = await files.find(file_id)
        data = await files.read(file) if file.size <= _MAX_IMAGE else b""
        _add_file(Attachment(file.id, file.name), files.path(file), data, result)
    return result


async def _write(workspace: Workspace, path: Path, data: bytes) -> None:
    try:
        await workspace.write(path, data)
    except OSError as error:
        raise UserError(f"it could not be saved ({describe(error)}).") from None


def _check_size(length: int, limit: int) -> None:
    if length > limit:
        raise UserError(
            f"it is {size(length)}, and the limit is {size(limit)}. Put it in the "
            "workspace some other way, and tell the agent its path."
        )


def _add_file(attachment: Attachment, path: Path, data: bytes, result: Downloads) -> None:
    result.lines[attachment] = f"[Attached file: {path}]"
    fits = len(data) <= _MAX_IMAGE and result.image_bytes + len(data) <= _ALL_IMAGES
    if fits and len(result.images) < _MAX_IMAGES and (kind := _image_kind(data)):
        result.images.append((str(path), f"image/{kind}"))
        result.image_bytes += len(data)


def _image_kind(data: bytes) -> str | None:
    """By the content: a model refuses the whole conversation over one mislabelled image."""
    head = data[8:12] if data.startswith(b"RIFF") else data[:4]
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)
