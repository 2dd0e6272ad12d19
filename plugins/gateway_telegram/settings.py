"""`[channels.telegram]`."""

from typing import Annotated

from pydantic import SecretStr

from gateway.api import BaseUrl, ChannelSettings, secret_like

_NO_TOKEN = (
    "this is not a Telegram bot token: @BotFather gives digits, a colon, "
    "and about 35 more characters"
)


class TelegramSettings(ChannelSettings):
    token: Annotated[SecretStr, secret_like(r"\d+:[\w-]+", _NO_TOKEN)]
    api_url: BaseUrl = "https://api.telegram.org"
    drafts: bool = True
