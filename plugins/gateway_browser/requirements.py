"""What a browser needs of this machine, and what to do when that is missing."""

import importlib.util
import shutil

from gateway.api import Finding, UserError
from gateway_browser.settings import BrowserSettings

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


class Missing(UserError):
    def __init__(self, what: str, fix: str) -> None:
        super().__init__(f"{what} {fix}")
        self.what, self.fix = what, fix


def find_chromium(settings: BrowserSettings) -> str:
    """The program to run, if Playwright is there to run it."""
    importlib.invalidate_caches()
    if not importlib.util.find_spec("playwright"):
        raise Missing(
            "The browser needs the browser extra.",
            "Run `pip install '.[browser]'` in the gateway's source folder, with its Python.",
        )
    for name in [str(settings.chromium)] if settings.chromium else _PROGRAMS:
        if found := shutil.which(name):
            return found
    raise Missing(
        f"Chromium was not found{f' at {settings.chromium}' if settings.chromium else ''}.",
        "Install it (`apt install chromium`, or Google Chrome), or give its path as `chromium` "
        "under [plugins.browser].",
    )


def check(settings: BrowserSettings) -> Finding:
    try:
        return Finding("ok", f"The browser is {find_chromium(settings)}.")
    except Missing as missing:
        return Finding("error" if settings.chromium else "warning", missing.what, missing.fix)
