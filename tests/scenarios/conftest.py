"""Each scenario runs once for each platform, unless it names one."""

import pytest

from tests.support.rooms import PLATFORMS, Platform


@pytest.fixture(params=PLATFORMS)
async def platform(request, gateway):
    async with PLATFORMS[request.param]() as api:
        yield Platform(request.param, api, gateway)


@pytest.fixture
def room(platform):
    """The admin's private chat."""
    return platform.dm()
