"""Each project's browsers. A running one is a service of the host, and outlives the gateway."""

import asyncio
import contextlib
import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.api import Gateway, ServiceClient, ServiceSpec, ServiceStatus, UserError, shorten
from gateway_browser import client
from gateway_browser.requirements import find_chromium
from gateway_browser.settings import BrowserSettings
from gateway_browser.view import View

MAX_RUNNING = 4

_START_TIMEOUT = 60.0
_CLOSE_TIMEOUT = 5.0
_FAILURE = "failure.txt"


@dataclass(frozen=True)
class Browser:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def id(self) -> str:
        return f"{self.folder.parent.name}-{self.name}"

    @property
    def service_workspace(self) -> str:
        return _service_workspace(self.folder.parent)

    @property
    def service_name(self) -> str:
        return f"browser-{self.name}"


@dataclass(frozen=True)
class Status:
    browser: Browser
    running: bool
    failure: str | None

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return f"failed: {self.failure}" if self.failure else "stopped"


class Browsers:
    def __init__(self, gateway: Gateway, settings: BrowserSettings) -> None:
        self._gateway, self._settings = gateway, settings
        self._service_client = ServiceClient(gateway)
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def named(self, workspace: Path, name: str) -> Browser:
        return Browser(self._project(workspace) / name)

    async def statuses(self, workspace: Path) -> list[Status]:
        project = self._project(workspace)
        services = await self._services(project)

        def status(browser: Browser) -> Status:
            service, failure = services.get(browser.service_name), None
            if service and service.state == "failed":
                failure = "it ended unexpectedly"
            with contextlib.suppress(FileNotFoundError):
                failure = (browser.folder / _FAILURE).read_text()
            return Status(browser, _is_live(service), failure)

        return await asyncio.to_thread(
            lambda: [status(Browser(folder)) for folder in sorted(project.glob("*/"))]
        )

    async def start(self, browser: Browser) -> bool:
        """Whether it had to be started."""
        async with self._lock(browser):
            services = await self._services(browser.folder.parent)
            service = services.get(browser.service_name)
            if service and service.state == "ready":
                return False
            if service and _is_live(service):  # An earlier gateway ended halfway through.
                await self._stop_service(browser)
            elif sum(map(_is_live, services.values())) >= MAX_RUNNING:
                raise UserError(f"This project has {MAX_RUNNING} browsers running. Stop one first.")
            await asyncio.to_thread(_prepare, browser.folder)
            try:
                await self._launch(browser)
            except UserError as error:
                await asyncio.to_thread((browser.folder / _FAILURE).write_text, str(error))
                raise
            return True

    async def stop(self, browser: Browser) -> bool:
        """Whether it was running."""
        async with self._lock(browser):
            if not await self._is_running(browser):
                return False
            with contextlib.suppress(UserError, TimeoutError):  # Closing saves the cookies.
                await asyncio.wait_for(client.send(browser.folder, {"op": "close"}), _CLOSE_TIMEOUT)
                await self._service_client.wait(
                    browser.service_workspace, browser.service_name, timeout=_CLOSE_TIMEOUT
                )
            await self._stop_service(browser)
            return True

    async def send(self, browser: Browser, command: client.BrowserCommand) -> View:
        async with self._lock(browser):
            if not await self._is_running(browser):
                raise UserError(f"The browser {browser.name} is not running.")
        return await client.send(browser.folder, command)

    async def _launch(self, browser: Browser) -> None:
        chromium = await asyncio.to_thread(find_chromium, self._settings)
        args = ["-P", "-m", "gateway_browser.server", str(browser.folder), chromium]
        spec = ServiceSpec(
            name=browser.service_name,
            program=sys.executable,
            args=args if self._settings.sandbox else [*args, "--no-sandbox"],
            cwd=str(browser.folder),
            pty=False,
            persist=True,
            ready={"log": client.READY},
        )
        workspace = browser.service_workspace
        started = await self._service_client.start(workspace, spec, timeout=_START_TIMEOUT)
        if started.state != "ready":
            await self._stop_service(browser)
            log = await self._service_client.logs(workspace, spec.name, lines=1)
            late = f"it was not ready within {_START_TIMEOUT:g} s."
            cause = late if started.timed_out else shorten(log.text.strip(), 600)
            raise UserError(f"The browser did not start: {cause}")

    async def _stop_service(self, browser: Browser) -> None:
        await self._service_client.stop(browser.service_workspace, browser.service_name)

    async def _is_running(self, browser: Browser) -> bool:
        services = await self._services(browser.folder.parent)
        return _is_live(services.get(browser.service_name))

    async def _services(self, project: Path) -> dict[str, ServiceStatus]:
        services = await self._service_client.list(_service_workspace(project))
        return {service.name: service for service in services}

    def _project(self, workspace: Path) -> Path:
        digest = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:12]
        return self._gateway.state_dir / "private" / "browser" / digest

    def _lock(self, browser: Browser) -> asyncio.Lock:
        """A project's starts and stops queue here."""
        return self._locks.setdefault(browser.folder.parent, asyncio.Lock())


def _service_workspace(project: Path) -> str:
    """This is no folder, so that no agent's service tool reaches a browser."""
    return f"plugin:browser:{project.name}"


def _is_live(service: ServiceStatus | None) -> bool:
    return service is not None and service.live


def _prepare(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / _FAILURE).unlink(missing_ok=True)
