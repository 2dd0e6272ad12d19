from functools import partial

import pytest

from tests.cli.helpers import in_process
from tests.support.telegram_api import TelegramAPI


@pytest.fixture
def cli(gateway):
    return partial(in_process, gateway)


@pytest.fixture
async def telegram():
    async with TelegramAPI() as api:
        yield api
