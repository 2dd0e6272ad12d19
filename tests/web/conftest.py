import aiohttp
import pytest

from tests.web.client import Api, configure


@pytest.fixture
async def api(gateway):
    """The admin's client. The gateway is configured, and not yet started."""
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=120)) as session:
        yield Api(session, configure(gateway)["port"])
