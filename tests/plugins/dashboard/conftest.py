import pytest

from tests.web.client import configure


@pytest.fixture
async def browser(gateway):
    from tests.support.browser import open_browser  # Without Playwright, this skips the test.

    configure(gateway)
    async with open_browser(gateway) as browser:
        yield browser
