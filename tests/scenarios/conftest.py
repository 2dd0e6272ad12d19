"""Each scenario runs once for each platform, unless it names one."""

import pytest

from tests.support.platforms import PLATFORMS


@pytest.fixture(params=PLATFORMS)
async def platform(request, gateway):
    kind = PLATFORMS[request.param]
    async with kind.server() as api:
        yield kind(api).install(gateway)


@pytest.fixture
def chat(platform):
    """The admin's private chat."""
    return platform.dm()
