"""A tab, and when it has finished reacting to an action."""

import asyncio
import contextlib

from playwright.async_api import Error, Frame, Page, Request, Response

_ERROR_PAGE_TIMEOUT = 10.0
#: Resolves after a moment without scrolling, which is animated.
_SCROLLING_ENDED = """() => new Promise((done) => {
    const finish = () => { removeEventListener("scroll", wait, true); done(); };
    let timer = setTimeout(finish, 200);
    const wait = () => { clearTimeout(timer); timer = setTimeout(finish, 200); };
    addEventListener("scroll", wait, true);
    setTimeout(finish, 2000);
})"""


class Tab:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.crashed = False
        self._arrived, self._navigated = asyncio.Event(), asyncio.Event()
        self._arrived.set()
        page.on("request", self._on_request)
        page.on("requestfailed", self._on_failure)
        page.on("framenavigated", self._on_navigation)
        page.on("close", lambda _: self._arrived.set())
        page.on("crash", self._on_crash)

    async def go_to(self, url: str) -> Response | None:
        self._navigated.clear()
        try:
            return await self.page.goto(url, wait_until="domcontentloaded")
        except Error as error:
            # Chromium's page about the error comes later, and would interrupt the next navigation.
            if "net::ERR_" in error.message and "net::ERR_ABORTED" not in error.message:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._navigated.wait(), _ERROR_PAGE_TIMEOUT)
            raise

    async def wait_until_idle(self) -> None:
        """Give the page a moment to react, and wait for any page that it leaves for."""
        with contextlib.suppress(Error):  # The page may navigate or close meanwhile.
            await self.page.evaluate(_SCROLLING_ENDED)
        await self._arrived.wait()
        if not self.page.is_closed():
            await self.page.wait_for_load_state("domcontentloaded")

    def _is_navigation(self, request: Request) -> bool:
        with contextlib.suppress(Error):  # A new tab's first request has no frame yet.
            return request.is_navigation_request() and request.frame is self.page.main_frame
        return False

    def _on_request(self, request: Request) -> None:
        if self._is_navigation(request):
            self._arrived.clear()

    def _on_failure(self, request: Request) -> None:
        if self._is_navigation(request):
            self._arrived.set()

    def _on_navigation(self, frame: Frame) -> None:
        if frame is self.page.main_frame:
            self._arrived.set()
            self._navigated.set()

    def _on_crash(self, _: Page) -> None:
        self.crashed = True
        self._arrived.set()
