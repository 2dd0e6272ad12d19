"""`[channels.discord]`."""

import re

from pydantic import ConfigDict, SecretStr, ValidationInfo, field_validator

from gateway.api import ChannelSettings, Id


class DiscordSettings(ChannelSettings):
    model_config = ConfigDict(hide_input_in_errors=True)

    token: SecretStr
    allow_roles: tuple[Id, ...] = ()
    threads: bool = False  #: Whether a mention in a channel opens a thread.
    api_url: str = "https://discord.com/api/v10"
    gateway_url: str = "wss://gateway.discord.gg/"

    def allows(self, user: str, roles: tuple[str, ...]) -> bool:
        return super().allows(user, roles) or any(role in self.allow_roles for role in roles)

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr) -> SecretStr:
        value = token.get_secret_value().strip().removeprefix("Bot ")
        if not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", value, re.ASCII):
            raise ValueError(
                "this is not a Discord bot token, which has three parts joined by dots: "
                "use Reset Token on the application's Bot page, not the client secret"
            )
        return SecretStr(value)

    @field_validator("api_url", "gateway_url")
    @classmethod
    def _check_url(cls, url: str, info: ValidationInfo) -> str:
        scheme = "http" if info.field_name == "api_url" else "ws"
        if not re.fullmatch(rf"{scheme}s?://[^\s/]\S*", url):
            raise ValueError(f"expected an address that starts with {scheme}:// or {scheme}s://")
        return url
