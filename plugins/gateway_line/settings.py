"""`[channels.line]`."""

from typing import Annotated

from pydantic import SecretStr

from gateway.api import BaseUrl, ChannelSettings, secret_like

_ONE_WORD = r"[!-~]{8,}"


class LineSettings(ChannelSettings):
    token: Annotated[
        SecretStr,
        secret_like(_ONE_WORD, "this is not a channel access token, which is one long word"),
    ]
    secret: Annotated[
        SecretStr, secret_like(_ONE_WORD, "this is not a channel secret, which has 32 characters")
    ]
    api_url: BaseUrl | None = None  #: It stands for both of LINE's hosts.
