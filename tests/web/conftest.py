import aiohttp
import pytest

from tests.web.client import Api, configure


@pytest.fixture
async def api(gateway):
    """The admin's client. The gateway is configured, and not yet started."""
    # A reload closes idle connections, and a POST that picked one just then would fail.
    fresh, patient = aiohttp.TCPConnector(force_close=True), aiohttp.ClientTimeout(total=120)
    async with aiohttp.ClientSession(connector=fresh, timeout=patient) as session:
        yield Api(session, configure(gateway)["port"])
