"""`[channels.slack]`."""

from typing import Annotated

from pydantic import SecretStr

from gateway.api import BaseUrl, ChannelSettings, secret_like


class SlackSettings(ChannelSettings):
    token: Annotated[
        SecretStr,
        secret_like(r"xoxb-[\w-]+", "this is not a Bot User OAuth Token, which starts with xoxb-"),
    ]
    app_token: Annotated[
        SecretStr,
        secret_like(r"xapp-[\w-]+", "this is not an app-level token, which starts with xapp-"),
    ]
    api_url: BaseUrl = "https://slack.com/api"
