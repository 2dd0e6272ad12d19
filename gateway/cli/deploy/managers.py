"""systemd and launchd: the files that each needs, and the commands that make it load them."""

import os
import plistlib
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import ClassVar
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

from gateway.config import places
from gateway.contract.checks import Finding

_TIMEOUT = 120.0

Argv = Sequence[str]


class DeployError(Exception):
    """The message names the cause."""


@dataclass(frozen=True)
class Service:
    """What goes into the files. None of it is secret."""

    python: str
    config: str  #: The config file, or for `gateway join` its state directory.
    path: str  #: The PATH on which agents and their tools are found.
    log: str = ""  #: Where a manager with no journal puts the reason for a failed start.


class Manager(ABC):
    name: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  #: The first is the gateway's own.
    installer: ClassVar[str] = "gateway install"

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or self._usual_folder()
        self.main_file = self.folder / self.files[0]

    def render(self, service: Service) -> dict[Path, str]:
        for value in vars(service).values():
            if not value.isprintable():
                raise DeployError(f"{value!r} cannot be written into a service's file.")
        values = self._escaped(service)
        templates = resources.files(__package__) / "templates"
        return {
            self.folder / name: Template((templates / name).read_text()).substitute(values)
            for name in self.files
        }

    def installed(self) -> Service | None:
        """What the file in place says. One that is not ours is an error."""
        if not self.main_file.exists():
            return None
        try:
            return self._parse(self.main_file.read_text())
        except (ValueError, LookupError, TypeError, ExpatError):
            raise DeployError(f"{self.main_file} was not written by `{self.installer}`.") from None

    @abstractmethod
    def before_writing(self) -> list[Argv]:
        """Commands that fail if the manager is out of reach, and end a gateway that it runs."""

    @abstractmethod
    def starting(self) -> list[Argv]: ...

    @abstractmethod
    def disabling(self) -> list[Argv]: ...

    def after_removing(self) -> list[Argv]:
        return []

    @abstractmethod
    def findings(self) -> list[Finding]:
        """Whether the gateway will start by itself and keep running. This changes nothing."""

    @abstractmethod
    def _usual_folder(self) -> Path: ...

    @abstractmethod
    def _escaped(self, service: Service) -> dict[str, str]: ...

    @abstractmethod
    def _parse(self, text: str) -> Service: ...


class Systemd(Manager):
    name = "systemd"
    files = ("gateway.service", "gateway-agents.service")
    _CTL = ("systemctl", "--user")

    def before_writing(self) -> list[Argv]:
        return [(*self._CTL, "daemon-reload")]

    def starting(self) -> list[Argv]:
        return [
            (*self._CTL, "daemon-reload"),
            (*self._CTL, "enable", self.files[0]),
            (*self._CTL, "restart", self.files[0]),
        ]

    def disabling(self) -> list[Argv]:
        return [(*self._CTL, "stop", *self.files), (*self._CTL, "disable", self.files[0])]

    def after_removing(self) -> list[Argv]:
        return [(*self._CTL, "daemon-reload")]

    def findings(self) -> list[Finding]:
        found = []
        if not _output_or_none([*self._CTL, "is-enabled", self.files[0]]):
            fix = f"Run `systemctl --user enable {self.files[0]}`."
            found.append(Finding("warning", "systemd does not start the gateway by itself.", fix))
        if (
            _output_or_none(["loginctl", "show-user", str(os.getuid()), "-p", "Linger"])
            != "Linger=yes"
        ):
            text = "Lingering is off: the gateway waits for you to log in, and ends at your logout."
            found.append(Finding("warning", text, "Run `loginctl enable-linger`."))
        return found

    def _usual_folder(self) -> Path:
        return places.default_config().parents[1] / "systemd" / "user"

    def _escaped(self, service: Service) -> dict[str, str]:
        if re.search(r"""["'\\$]""", service.python):
            raise DeployError(f"systemd cannot start {service.python}: move it to a plainer path.")
        values = {
            key: re.sub(r'["\\]', r"\\\g<0>", value).replace("%", "%%")
            for key, value in vars(service).items()
        }
        return values | {"config": values["config"].replace("$", "$$")}

    def _parse(self, text: str) -> Service:
        (path,) = re.findall(r'(?m)^Environment="PATH=(.*)"$', text)
        start = r'(?m)^ExecStart="(.*)" -P .* --(?:config|state-dir) "(.*)"$'
        ((python, config),) = re.findall(start, text)
        values = python, config.replace("$$", "$"), path
        return Service(*(re.sub(r"\\(.)", r"\1", v).replace("%%", "%") for v in values))


class Launchd(Manager):
    name = "launchd"
    files = ("coding-agent-gateway.plist",)
    _DOMAIN = f"gui/{os.getuid()}"
    _JOB = f"{_DOMAIN}/coding-agent-gateway"

    def before_writing(self) -> list[Argv]:
        return self.disabling()

    def starting(self) -> list[Argv]:
        return [
            ("launchctl", "enable", self._JOB),
            ("launchctl", "bootstrap", self._DOMAIN, str(self.main_file)),
        ]

    def disabling(self) -> list[Argv]:
        return [("launchctl", "bootout", self._JOB)] if self._is_loaded() else []

    def findings(self) -> list[Finding]:
        if self._is_loaded():
            return []
        fix = f"Run `{self.installer}`."
        return [Finding("warning", "launchd has not loaded the gateway.", fix)]

    def _is_loaded(self) -> bool:
        return _output_or_none(["launchctl", "print", self._JOB]) is not None

    def _usual_folder(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents"

    def _escaped(self, service: Service) -> dict[str, str]:
        return {key: escape(value) for key, value in vars(service).items()}

    def _parse(self, text: str) -> Service:
        job = plistlib.loads(text.encode())
        python, *_, config = job["ProgramArguments"]
        return Service(
            python, config, job["EnvironmentVariables"]["PATH"], job["StandardErrorPath"]
        )


class SystemdForJoin(Systemd):
    files = ("gateway-join.service", "gateway-join-agents.service")
    installer = "gateway install --join"


class LaunchdForJoin(Launchd):
    files = ("coding-agent-gateway-join.plist",)
    installer = "gateway install --join"
    _JOB = f"{Launchd._JOB}-join"


def manager_for(
    name: str | None = None, folder: Path | None = None, *, join: bool = False
) -> Manager:
    """With `join`, for the service of `gateway join`, which can stand beside a gateway's."""
    name = name or (Launchd.name if sys.platform == "darwin" else Systemd.name)
    if name == Launchd.name:
        return LaunchdForJoin(folder) if join else Launchd(folder)
    return SystemdForJoin(folder) if join else Systemd(folder)


def run_command(argv: Argv) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeployError(f"`{' '.join(argv)}` failed: {error}") from None
    if done.returncode:
        reason = done.stderr.strip() or f"exit status {done.returncode}"
        raise DeployError(f"`{' '.join(argv)}` failed: {reason}")
    return done.stdout.strip()


def _output_or_none(argv: Argv) -> str | None:
    try:
        return run_command(argv)
    except DeployError:
        return None
