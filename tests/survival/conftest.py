import pytest

from tests.support.platforms import Telegram
from tests.support.telegram_api import TelegramAPI


@pytest.fixture
async def telegram(gateway):
    async with TelegramAPI() as api:
        yield Telegram(api).install(gateway)
