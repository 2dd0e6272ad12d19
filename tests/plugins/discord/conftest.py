from collections.abc import AsyncIterator

import pytest

from gateway_discord.channel import DiscordChannel
from gateway_discord.settings import DiscordSettings
from tests.support.chat_inlet import RecordingInlet
from tests.support.discord_api import DiscordAPI


@pytest.fixture
async def api() -> AsyncIterator[DiscordAPI]:
    async with DiscordAPI() as api:
        yield api


@pytest.fixture
def options() -> dict[str, object]:
    """Further keys of the channel's table; a test parametrizes this."""
    return {}


@pytest.fixture
def settings(api: DiscordAPI, options: dict[str, object]) -> DiscordSettings:
    table = {"type": "discord", "token": api.token, "allow_users": [api.user_id]}
    urls = {"api_url": api.url, "gateway_url": api.gateway_url}
    return DiscordSettings.model_validate(table | urls | options)


@pytest.fixture
async def channel(settings: DiscordSettings) -> AsyncIterator[DiscordChannel]:
    channel = DiscordChannel(settings)
    yield channel
    await channel.close()


@pytest.fixture
def inlet(settings: DiscordSettings) -> RecordingInlet:
    return RecordingInlet(settings)
