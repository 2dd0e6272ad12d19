"""`[channels.telegram]`."""

import re

from pydantic import ConfigDict, SecretStr, field_validator

from gateway.api import ChannelSettings


class TelegramSettings(ChannelSettings):
    model_config = ConfigDict(hide_input_in_errors=True)

    token: SecretStr
    api_url: str = "https://api.telegram.org"

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr) -> SecretStr:
        value = token.get_secret_value().strip()
        if not re.fullmatch(r"\d+:[\w-]+", value, re.ASCII):
            raise ValueError(
                "this is not a Telegram bot token: @BotFather gives digits, a colon, "
                "and about 35 more characters"
            )
        return SecretStr(value)

    @field_validator("api_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^\s/]\S*", url):
            raise ValueError("expected an address that starts with http:// or https://")
        return url.rstrip("/")
