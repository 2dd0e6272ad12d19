import pytest

from tests.support.rooms import Platform
from tests.support.telegram_api import TelegramAPI


@pytest.fixture
async def telegram(gateway):
    async with TelegramAPI() as api:
        yield Platform("telegram", api, gateway)
