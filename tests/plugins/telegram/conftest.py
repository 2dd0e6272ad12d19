from collections.abc import AsyncIterator

import pytest

from gateway_telegram.channel import TelegramChannel
from gateway_telegram.settings import TelegramSettings
from tests.support.chat_inlet import RecordingInlet
from tests.support.telegram_api import TelegramAPI


@pytest.fixture
async def api() -> AsyncIterator[TelegramAPI]:
    async with TelegramAPI() as api:
        yield api


@pytest.fixture
def options() -> dict[str, object]:
    """Further keys of the channel's table; a test parametrizes this."""
    return {}


@pytest.fixture
def settings(api: TelegramAPI, options: dict[str, object]) -> TelegramSettings:
    table = {"type": "telegram", "token": api.token, "allow_users": [api.user_id]}
    urls = {"api_url": api.url}
    return TelegramSettings.model_validate(table | urls | options)


@pytest.fixture
async def channel(settings: TelegramSettings) -> AsyncIterator[TelegramChannel]:
    channel = TelegramChannel(settings)
    yield channel
    await channel.close()


@pytest.fixture
def inlet(settings: TelegramSettings) -> RecordingInlet:
    return RecordingInlet(settings)
