"""Launching Chromium so that it asks the network for nothing but the pages it is given."""

import asyncio
import json
import os
import re
from importlib import resources
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.async_api import BrowserContext, Error, Playwright, ProxySettings

from gateway.api import shorten

WIDTH, HEIGHT = 1280, 800

_LISTENERS = resources.files(__package__).joinpath("static/listeners.js").read_text()
_EMPTY_URL = "data:,"
_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    # These three features contact Google despite the flags above, and cannot be switched off.
    "--component-updater=url-source=data:",
    f"--autofill-server-url={_EMPTY_URL}",
    f"--gaia-config-contents={json.dumps({'urls': {'list_accounts_url': {'url': _EMPTY_URL}}})}",
)
_PREFERENCES = {
    "alternate_error_pages": {"enabled": False},
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "browser": {"enable_spellchecking": False},
    "credentials_enable_service": False,
    "profile": {"password_manager_leak_detection": False},
    "safebrowsing": {"enabled": False},
    "signin": {"allowed": False, "allowed_on_next_startup": False},
    "spellcheck": {"dictionaries": [], "dictionary": ""},
}


def _prepare(profile: Path) -> None:
    preferences = profile / "Default" / "Preferences"
    if not preferences.exists():
        preferences.parent.mkdir(parents=True, exist_ok=True)
        preferences.write_text(json.dumps(_PREFERENCES))


def _proxy() -> ProxySettings:
    """Chromium takes no login from the environment."""
    url = urlsplit(os.environ["HTTP_PROXY"])
    return {
        "server": f"http://{url.hostname}:{url.port}",
        "username": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        # The first rule ends Chromium's own exceptions. Playwright would add it last, over ours.
        "bypass": "<-loopback>,localhost,*.localhost,127.0.0.1,[::1]",
    }


async def launch(
    playwright: Playwright, program: str, profile: Path, *, sandbox: bool, proxy: bool
) -> BrowserContext:
    """Chromium is driven over a pipe, so it has no debugging port for others to use."""
    await asyncio.to_thread(_prepare, profile)
    context = await playwright.chromium.launch_persistent_context(
        profile,
        executable_path=program,
        headless=True,
        args=_FLAGS,
        chromium_sandbox=sandbox and os.geteuid() != 0,
        proxy=_proxy() if proxy else None,
        viewport={"width": WIDTH, "height": HEIGHT},
        accept_downloads=False,
        timeout=30_000,
    )
    await context.add_init_script(_LISTENERS)
    return context


def explain(error: Error) -> str:
    """Why Chromium did not start, on one line, without Playwright's long account of the attempt."""
    if "sandboxing failed" in error.message or "No usable sandbox" in error.message:
        return (
            "Chromium's sandbox does not work here. Install it (`apt install chromium-sandbox`), "
            "or do without it by setting `sandbox = false` under [plugins.browser]."
        )
    said = dict.fromkeys(re.findall(r"\[err\] (.+)", error.message))
    return shorten(" ".join(list(said)[-3:]) or error.message.partition("\n")[0], 600)
