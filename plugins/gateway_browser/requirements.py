"""What a browser needs of its machine, and what to do when that is missing."""

import importlib.util
import shutil

from gateway.api import Finding, UserError, Workspace, extra_command
from gateway_browser.settings import BrowserSettings

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_HAS_PLAYWRIGHT = "import importlib.util as u, sys; sys.exit(not u.find_spec('playwright'))"


class Missing(UserError):
    def __init__(self, what: str, fix: str) -> None:
        super().__init__(f"{what} {fix}")
        self.what, self.fix = what, fix


def find_chromium(settings: BrowserSettings) -> str:
    """The program to run, if Playwright is there to run it."""
    importlib.invalidate_caches()
    if not importlib.util.find_spec("playwright"):
        raise Missing("The browser needs the browser extra.", f"Run `{extra_command('browser')}`.")
    for name in [str(settings.chromium)] if settings.chromium else _PROGRAMS:
        if found := shutil.which(name):
            return found
    raise Missing(
        f"Chromium was not found{f' at {settings.chromium}' if settings.chromium else ''}.",
        "Install it (`apt install chromium`, or Google Chrome), or give its path as `chromium` "
        "under [plugins.browser].",
    )


async def find_chromium_on(machine: str, workspace: Workspace) -> str:
    """On another machine, where the path in the settings would mean nothing."""
    try:
        argv = [workspace.python, "-P", "-c", _HAS_PLAYWRIGHT]
        if (await workspace.run(argv, cwd="/", timeout=30)).code != 0:
            what = f"The browser needs the browser extra on the machine {machine}."
            raise Missing(what, f"There, run `{extra_command('browser', workspace.python)}`.")
        for name in _PROGRAMS:
            if found := await workspace.which(name):
                return found
    except OSError as error:
        raise UserError(f"The browser did not start: {error}") from None
    raise Missing(
        f"Chromium was not found on the machine {machine}.",
        "Install it there (`apt install chromium`, or Google Chrome), on the agent's PATH.",
    )


def check(settings: BrowserSettings) -> Finding:
    try:
        return Finding("ok", f"The browser is {find_chromium(settings)}.")
    except Missing as missing:
        return Finding("error" if settings.chromium else "warning", missing.what, missing.fix)
