"""Real Chromium, as a phone or a desktop, on a scratch gateway's dashboard."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from gateway.testing.waiting import TIMEOUT
from tests.web.client import ADMIN_KEY

playwright = pytest.importorskip("playwright.async_api")
playwright.expect.set_options(timeout=TIMEOUT * 1000)
expect = playwright.expect

#: The first is the same browser without its own windows, and takes much less CPU.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>[link](javascript:alert(3))"
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 800}, "has_touch": True, "is_mobile": True},
}
AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
VIOLATIONS = """async () => {
    const { violations } = await axe.run({ runOnly: ["wcag2a", "wcag2aa"], resultTypes: [] });
    return violations.flatMap(({ id, nodes }) => nodes.map((n) => [id, n.html, n.failureSummary]));
}"""
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".scroller")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.id || each.tagName)"""


class Browser:
    def __init__(self, chromium, gateway):
        self._chromium, self._gateway = chromium, gateway
        self.problems = []  #: Errors of scripts, and whatever the content security policy blocked.

    @property
    def url(self):
        return f"http://127.0.0.1:{self._gateway.config['http']['port']}/"

    async def page(self, screen="desktop", **options):
        """A blank page on a device of its own."""
        context = await self._chromium.new_context(**SCREENS[screen] | options)
        context.set_default_timeout(TIMEOUT * 1000)
        context.on("weberror", lambda error: self.problems.append(error.error.stack))
        context.on("console", self._note_refusal)
        return await context.new_page()

    async def unlocked(self, address="", screen="desktop", *, remember=False, **options):
        page = await self.page(screen, **options)
        await page.goto(self.url + address)
        await page.get_by_label("Remember on this device").set_checked(remember)
        await page.get_by_label("Admin key").fill(ADMIN_KEY)
        await page.keyboard.press("Enter")
        await expect(page.locator("#link")).to_have_text("Live")
        return page

    def _note_refusal(self, line):
        if "Content Security Policy" in line.text or "Trusted" in line.text:
            self.problems.append(line.text)


@asynccontextmanager
async def open_browser(gateway):
    if not (program := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip("Chromium is not installed")
    async with playwright.async_playwright() as driver:
        chromium = await driver.chromium.launch(
            executable_path=program,
            env={"HOME": str(gateway.home), "PATH": os.defpath},
            args=[
                "--no-proxy-server",
                "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        yield (browser := Browser(chromium, gateway))
        await chromium.close()
    assert not browser.problems


class HeldRequests:
    """A handler for `page.route`, which keeps requests waiting until `released` is set."""

    def __init__(self):
        self.arrived, self.released = asyncio.Event(), asyncio.Event()

    async def __call__(self, route):
        self.arrived.set()
        await self.released.wait()
        await route.continue_()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name).first


async def check_looks(page, name):
    """Contrast, labels and fit, light and dark. With SCREENSHOTS=FOLDER, pictures are saved."""
    if not AXE.exists():
        pytest.skip("axe-core is not installed, for lack of Node")
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text())
    width = page.viewport_size["width"]
    backgrounds = set()
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
        assert await page.evaluate(VIOLATIONS) == [], (name, width, scheme)
    assert len(backgrounds) == 2, name
    assert await page.evaluate(OVERFLOWING) == [], (name, width)
