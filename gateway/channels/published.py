"""Files for platforms that take no uploads: each is served for a while at a secret address."""

import asyncio
import os
import re
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from gateway.base.digests import digest
from gateway.base.wording import size
from gateway.config.model import Config, WebhookSettings
from gateway.contract.channel import Refused

ROUTE = "files"

_MAX_BYTES = 2**30
_COPYING_TIME = 600  # Until its file is in it, a folder looks expired.
_KEY_DIGITS = 16
_SECRET_BYTES = 16
_TOKEN = re.compile(f"[0-9a-f]{{{_KEY_DIGITS + 2 * _SECRET_BYTES}}}")


class PublishedFiles:
    """A folder for each file, named by its token and dated by its expiry. Every method blocks.

    A token is a digest of the key, by which a second attempt finds it, and then a random part.
    """

    def __init__(self, state_dir: Path) -> None:
        self._root = state_dir / "private" / "published"

    def add(self, file: Path, key: str, lifetime: float) -> str:
        """Returns the token."""
        prefix = digest(key, _KEY_DIGITS)
        folder = next(self._root.glob(f"{prefix}*"), None)
        folder = folder or self._root / (prefix + secrets.token_hex(_SECRET_BYTES))
        others = (copy for copy in self._root.glob("*/*") if copy.parent != folder)
        if sum(each.stat().st_size for each in (file, *others)) > _MAX_BYTES:
            raise Refused(f"over {size(_MAX_BYTES)} of files have links that have yet to expire")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
        os.utime(folder, (time.time() + lifetime,) * 2)
        return folder.name

    def find(self, token: str, name: str) -> Path | None:
        with suppress(OSError):
            folder = self._root / token
            if _TOKEN.fullmatch(token) and folder.stat().st_mtime > time.time():
                return next((file for file in folder.iterdir() if file.name == name), None)
        return None

    def prune(self) -> None:
        for folder in self._root.glob("*"):
            if folder.stat().st_mtime < time.time() - _COPYING_TIME:
                shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class ChannelPort:
    """`gateway.api.WebhookPort`."""

    channel: str
    settings: WebhookSettings
    files: PublishedFiles

    @classmethod
    def of(cls, config: Config, channel: str) -> "ChannelPort":
        return cls(channel, config.webhooks, PublishedFiles(config.state_dir))

    @property
    def url(self) -> str | None:
        return self.settings.public_url and f"{self.settings.public_url}/{self.channel}"

    @property
    def link_lifetime(self) -> float:
        return self.settings.link_lifetime

    async def publish(self, file: Path, key: str) -> str:
        if not self.settings.public_url:
            raise Refused("files go here as links, which need `public_url` under [webhooks]")
        try:
            token = await asyncio.to_thread(
                self.files.add, file, f"{self.channel}/{key}", self.link_lifetime
            )
        except OSError as error:
            raise Refused(f"a copy of it cannot be written: {error.strerror}") from None
        return f"{self.settings.public_url}/{ROUTE}/{token}/{quote(file.name, safe='')}"
