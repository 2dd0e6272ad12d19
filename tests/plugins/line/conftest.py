import pytest

from tests.plugins.line.bot import Bot
from tests.support.line_api import LineAPI


@pytest.fixture
async def api():
    async with LineAPI() as api:
        yield api


@pytest.fixture
async def bot(api, tmp_path):
    async with Bot(api, tmp_path).serving() as bot:
        yield bot
    assert api.broken_images == api.broken_links == []
    # The stand-in counts a repeat under a retry key as rejected only if its body has changed.
    assert [call for call in api.rejected if call.status == 409] == []
