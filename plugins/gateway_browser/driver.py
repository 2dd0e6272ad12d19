"""The commands, carried out on a running Chromium's newest tab."""

import asyncio
import contextlib
import itertools
from collections import deque
from importlib import resources
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, Dialog, ElementHandle, Error, Frame, Page
from playwright.async_api import TimeoutError as PageTimeout

from gateway.api import UserError, previews
from gateway_browser.chromium import HEIGHT, WIDTH
from gateway_browser.client import BrowserCommand
from gateway_browser.tabs import Tab
from gateway_browser.view import UNTRUSTED, Element, Snapshot, View

MAX_ELEMENTS = 200
FIELD_LENGTH = 240
TEXT_LENGTH = 6000

#: These are approved for one site, and refused on any other.
_INPUT = ("click", "fill", "type", "press")
_MAX_FRAMES = 10
_SELECTOR_TIMEOUT_MS = 2000
_SCRIPT = resources.files(__package__).joinpath("static/snapshot.js").read_text()


class Driver:
    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._lock = asyncio.Lock()
        #: No number is used twice, so an old ref can never mean another element.
        self._numbers = itertools.count(1)
        self._refs: dict[str, ElementHandle] = {}
        self._notes: deque[str] = deque(maxlen=5)
        self._tabs: list[Tab] = []
        context.on("dialog", self._accept)
        context.on("page", self._watch)
        for page in context.pages:
            self._watch(page)

    async def perform(self, command: BrowserCommand, timeout: float) -> View:
        try:
            async with asyncio.timeout(timeout + 1), self._lock:
                self._context.set_default_timeout(timeout * 1000)  # Playwright's error says more.
                snapshot = await self._act(await self._tab(), command)
                page = (await self._tab()).page
                view = View(
                    url=_clean(page.url, 2000),
                    title=_clean(await page.title(), FIELD_LENGTH),
                    notes=list(self._notes),
                    snapshot=snapshot,
                )
                self._notes.clear()
                return view
        except TimeoutError:
            raise UserError(
                f"The page did not respond within {timeout:g} s. If it hangs, stop the browser."
            ) from None
        except Error as error:
            raise UserError(f"It failed:\n{UNTRUSTED}\n{_clean(error.message, 1000)}") from None

    async def _act(self, tab: Tab, command: BrowserCommand) -> Snapshot | None:
        page = tab.page
        expected = urlsplit(command.get("expected") or page.url)
        if command["op"] in _INPUT and expected[:2] != urlsplit(page.url)[:2]:
            raise UserError("The page has since moved to another site. Take a new snapshot.")
        match command["op"]:
            case "snapshot":
                return await self._snapshot(page)
            case "screenshot":
                await page.screenshot(path=command["path"], type="png")
                return None
            case "navigate":
                await self._navigate(tab, command["url"])
            case "click":
                await (await self._target(page, command)).click()
            case "fill":
                await _fill(await self._target(page, command), command["text"])
            case "type":
                await page.keyboard.type(command["text"])
            case "press":
                await page.keyboard.press(command["key"])
            case "scroll":
                await page.mouse.move(WIDTH / 2, HEIGHT / 2)
                await page.mouse.wheel(0, command["pixels"])
            case unknown:
                raise UserError(f"This browser is too old for {unknown}. Stop it and start it.")
        await tab.wait_until_idle()
        return None

    async def _tab(self) -> Tab:
        for tab in [tab for tab in self._tabs if tab.crashed]:
            await tab.page.close()
            self._notes.append("The page crashed, and its tab was closed.")
        if not self._tabs:
            await self._context.new_page()
        return self._tabs[-1]

    async def _navigate(self, tab: Tab, url: str) -> None:
        for other in self._context.pages:
            if other is not tab.page:
                await other.close()
        await self._forget_refs()
        response = await tab.go_to(url)
        if response and not response.ok:
            self._notes.append(f"HTTP status: {response.status}")

    async def _target(self, page: Page, command: BrowserCommand) -> ElementHandle:
        if selector := command.get("selector"):
            try:
                return await page.locator(f"css={selector}").element_handle(
                    timeout=_SELECTOR_TIMEOUT_MS
                )
            except PageTimeout:
                raise UserError(f"Nothing matches {selector!r}. Take a new snapshot.") from None
        if element := self._refs.get(command["ref"]):
            with contextlib.suppress(Error):  # The element's document is gone.
                frame = await element.owner_frame()
                if frame and frame.page is page and await element.evaluate("e => e.isConnected"):
                    return element
        raise UserError(f"The ref {command['ref']!r} is unknown or stale. Take a new snapshot.")

    async def _snapshot(self, page: Page) -> Snapshot:
        await self._forget_refs()
        await page.wait_for_load_state("domcontentloaded")
        snapshot = Snapshot(elements=[], total=0, text="")
        await self._read(page.main_frame, snapshot)
        for frame in page.frames[1:_MAX_FRAMES]:
            with contextlib.suppress(Error):  # Frames come and go.
                if frame.url and await (await frame.frame_element()).is_visible():
                    await self._read(frame, snapshot)
        return snapshot

    async def _read(self, frame: Frame, into: Snapshot) -> None:
        room = MAX_ELEMENTS - len(into.elements)
        limits = {"most": room, "textLength": TEXT_LENGTH, "fieldLength": FIELD_LENGTH}
        found = await frame.evaluate_handle(_SCRIPT, limits)
        facts = await found.evaluate("found => found.facts")
        handles = await (await found.get_property("elements")).get_properties()
        await found.dispose()
        for handle, fact in zip(handles.values(), facts["elements"][:room], strict=False):
            if element := handle.as_element():
                ref = f"e{next(self._numbers)}"
                self._refs[ref] = element
                words = {key: _clean(fact[key], FIELD_LENGTH) for key in ("role", "name", "value")}
                into.elements.append(Element(ref=ref, disabled=fact["disabled"], **words))
        into.total += facts["total"]
        into.text = _clean(f"{into.text} {facts['text']}", TEXT_LENGTH)

    async def _forget_refs(self) -> None:
        old, self._refs = self._refs, {}
        await asyncio.gather(*(handle.dispose() for handle in old.values()), return_exceptions=True)

    def _watch(self, page: Page) -> None:
        self._tabs.append(tab := Tab(page))
        page.on("close", lambda _: self._tabs.remove(tab))

    async def _accept(self, dialog: Dialog) -> None:
        """A dialog blocks its page until it is answered."""
        self._notes.append(f"Accepted a dialog: {_clean(dialog.message, FIELD_LENGTH)!r}")
        with contextlib.suppress(Error):
            await dialog.accept(dialog.default_value)


async def _fill(element: ElementHandle, text: str) -> None:
    options = await element.evaluate("e => e.options && [...e.options].map(o => o.label)")
    if options is None:
        await element.fill(text)
    elif text in options:
        await element.select_option(label=text)
    else:
        raise UserError(f"No such option. There are:\n{UNTRUSTED}\n{_clean(options, 2000)}")


def _clean(text: object, limit: int) -> str:
    """One line of whole characters."""
    return previews.one_line(str(text).encode(errors="replace").decode(), limit)
