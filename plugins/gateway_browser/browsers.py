"""Each project's browsers. A running one is a service of the host, and outlives the gateway."""

import asyncio
import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from gateway.api import (
    Gateway,
    ServiceClient,
    ServiceSpec,
    ServiceStatus,
    SessionView,
    UserError,
    Workspace,
    shorten,
)
from gateway_browser import client
from gateway_browser.requirements import find_chromium, find_chromium_on
from gateway_browser.settings import BrowserSettings
from gateway_browser.view import View

MAX_RUNNING = 4

_START_TIMEOUT = 60.0
_CLOSE_TIMEOUT = 5.0
_FAILURE = "failure.txt"
_UNREADABLE = (
    "A confined agent's browser runs in its sandbox, so Chromium and Playwright must be readable "
    "there. `read` under the agent's `confine` opens a folder."
)


@dataclass(frozen=True)
class Project:
    """Where a session's browsers run, and where their files are."""

    records: Path  #: On the gateway's machine, and out of any sandbox's reach.
    profiles: Path  #: Reached only through `workspace`.
    workspace: Workspace
    services: ServiceClient
    confined_agent: str | None = None
    machine: str | None = None

    @classmethod
    def of(cls, gateway: Gateway, session: SessionView) -> Self:
        if session.agent not in gateway.agents:  # Nothing says any more whether it is confined.
            raise UserError("This session's agent is no longer configured. Begin afresh with /new.")
        agent, folder = session.agent if session.confined else None, session.workspace
        key = os.fsencode(f"{agent}\0{folder}" if agent else folder)
        if (machine := session.machine) is not None:
            key += f"\0{machine}".encode()
        own = Path("private", "browser", hashlib.sha256(key).hexdigest()[:12])
        records = gateway.state_dir / own
        if not agent and machine is None:
            return cls(records, records, gateway.workspace(None, folder), ServiceClient(gateway))
        if agent:
            home = folder / gateway.environment(agent, machine)["HOME"]
            profiles = home / ".gateway-browser" / own.name
        else:
            profiles = gateway.state_dir_on(machine) / own
        services = ServiceClient(gateway, session)
        return cls(records, profiles, gateway.workspace(session), services, agent, machine)

    @property
    def service_workspace(self) -> str:
        """This is no folder, so that no agent's service tool reaches a browser."""
        return f"plugin:browser:{self.records.name}"

    async def services_by_name(self) -> dict[str, ServiceStatus]:
        return {each.name: each for each in await self.services.list(self.service_workspace)}


@dataclass(frozen=True)
class Browser:
    project: Project
    name: str

    @property
    def id(self) -> str:
        return f"{self.project.records.name}-{self.name}"

    @property
    def records(self) -> Path:
        """The gateway's own files about it."""
        return self.project.records / self.name

    @property
    def folder(self) -> Path:
        """Its service's files, on its host."""
        return self.project.profiles / self.name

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
    def __init__(self, settings: BrowserSettings) -> None:
        self._settings = settings
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def statuses(self, project: Project) -> list[Status]:
        services = await project.services_by_name()

        def status(browser: Browser) -> Status:
            service, failure = services.get(browser.service_name), None
            if service and service.state == "failed":
                failure = "it ended unexpectedly"
            with contextlib.suppress(FileNotFoundError):
                failure = (browser.records / _FAILURE).read_text()
            return Status(browser, _is_live(service), failure)

        return await asyncio.to_thread(
            lambda: [status(Browser(project, f.name)) for f in sorted(project.records.glob("*/"))]
        )

    async def start(self, browser: Browser) -> bool:
        """Whether it had to be started."""
        async with self._lock(browser):
            services = await browser.project.services_by_name()
            service = services.get(browser.service_name)
            if service and service.state == "ready":
                return False
            if service and _is_live(service):  # An earlier gateway ended halfway through.
                await self._stop_service(browser)
            elif sum(map(_is_live, services.values())) >= MAX_RUNNING:
                raise UserError(f"This project has {MAX_RUNNING} browsers running. Stop one first.")
            await asyncio.to_thread(_prepare, browser.records)
            try:
                await self._launch(browser)
            except UserError as error:
                await asyncio.to_thread((browser.records / _FAILURE).write_text, str(error))
                raise
            return True

    async def stop(self, browser: Browser) -> bool:
        """Whether it was running."""
        async with self._lock(browser):
            if not await self._is_running(browser):
                return False
            project = browser.project
            with contextlib.suppress(UserError, TimeoutError):  # Closing saves the cookies.
                closing = client.send(project.workspace, browser.folder, {"op": "close"})
                await asyncio.wait_for(closing, _CLOSE_TIMEOUT)
                await project.services.wait(
                    project.service_workspace, browser.service_name, timeout=_CLOSE_TIMEOUT
                )
            await self._stop_service(browser)
            return True

    async def send(self, browser: Browser, command: client.BrowserCommand) -> View:
        async with self._lock(browser):
            if not await self._is_running(browser):
                raise UserError(f"The browser {browser.name} is not running.")
        return await client.send(browser.project.workspace, browser.folder, command)

    async def _launch(self, browser: Browser) -> None:
        project, agent = browser.project, browser.project.confined_agent
        if project.machine:
            chromium = await find_chromium_on(project.machine, project.workspace)
        else:
            chromium = await asyncio.to_thread(find_chromium, self._settings)
        args = ["-P", "-m", "gateway_browser.server", str(browser.folder), chromium]
        args += [] if self._settings.sandbox else ["--no-sandbox"]
        spec = ServiceSpec(
            name=browser.service_name,
            program=project.workspace.python,
            args=[*args, "--proxy"] if agent else args,
            cwd="/",
            pty=False,
            persist=True,
            ready={"log": client.READY},
        )
        services, workspace = project.services, project.service_workspace
        started = await services.start(workspace, spec, agent=agent, timeout=_START_TIMEOUT)
        if started.state != "ready":
            await self._stop_service(browser)
            log = await services.logs(workspace, spec.name, lines=1)
            late = f"it was not ready within {_START_TIMEOUT:g} s."
            cause = late if started.timed_out else shorten(log.text.strip(), 600)
            advice = f"\n{_UNREADABLE}" if agent else ""
            raise UserError(f"The browser did not start: {cause}{advice}")

    async def _stop_service(self, browser: Browser) -> None:
        await browser.project.services.stop(browser.project.service_workspace, browser.service_name)

    async def _is_running(self, browser: Browser) -> bool:
        services = await browser.project.services_by_name()
        return _is_live(services.get(browser.service_name))

    def _lock(self, browser: Browser) -> asyncio.Lock:
        """A project's starts and stops queue here."""
        return self._locks.setdefault(browser.project.records, asyncio.Lock())


def _is_live(service: ServiceStatus | None) -> bool:
    return service is not None and service.live


def _prepare(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / _FAILURE).unlink(missing_ok=True)
