"""`[channels.discord]`."""

import re
from typing import Annotated

from pydantic import SecretStr, field_validator

from gateway.api import BaseUrl, ChannelSettings, Id, secret_like

_NO_TOKEN = (
    "this is not a Discord bot token, which has three parts joined by dots: "
    "use Reset Token on the application's Bot page, not the client secret"
)


class DiscordSettings(ChannelSettings):
    token: Annotated[SecretStr, secret_like(r"(?:Bot )?([\w-]+\.[\w-]+\.[\w-]+)", _NO_TOKEN)]
    allow_roles: tuple[Id, ...] = ()
    threads: bool = False  #: Whether a mention in a channel opens a thread.
    api_url: BaseUrl = "https://discord.com/api/v10"
    gateway_url: str = "wss://gateway.discord.gg/"

    def allows(self, user: str, roles: tuple[str, ...]) -> bool:
        return super().allows(user, roles) or any(role in self.allow_roles for role in roles)

    @property
    def allows_unlisted(self) -> bool:
        return bool(self.allow_roles)

    @field_validator("gateway_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not re.fullmatch(r"wss?://[^\s/]\S*", url):
            raise ValueError("expected an address that starts with ws:// or wss://")
        return url
