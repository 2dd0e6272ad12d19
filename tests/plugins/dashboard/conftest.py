import os
import shutil

import pytest

from gateway.testing.waiting import TIMEOUT
from tests.web.client import configure


@pytest.fixture
def url(gateway):
    return f"http://127.0.0.1:{configure(gateway)['port']}/"


@pytest.fixture
async def page(gateway):
    """A page of real Chromium. A script's error, or anything blocked by the CSP, fails the test."""
    playwright = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=TIMEOUT * 1000)
    problems = []
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(
            executable_path=chromium,
            env={"HOME": str(gateway.home), "PATH": os.defpath},
            args=[
                "--no-proxy-server",
                "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        context = await browser.new_context(viewport={"width": 1280, "height": 900})
        page = await context.new_page()
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on(
            "console",
            lambda line: (
                problems.append(line.text)
                if "Content Security Policy" in line.text or "Trusted" in line.text
                else None
            ),
        )
        yield page
        await browser.close()
    assert not problems
