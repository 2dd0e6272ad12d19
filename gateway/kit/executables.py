"""Finding an agent's program and its home on a host, and asking the program about itself."""

import asyncio
import importlib.util
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway.contract.backend import Conversation, Launch, LaunchError
from gateway.contract.checks import Finding
from gateway.host.results import CompletedProcess
from gateway.hosts.link import Refusing
from gateway.hosts.workspace import FileInfo
from gateway.kit.previews import one_line

log = logging.getLogger(__name__)

_FIND_PACKAGE = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).origin)"
_LISTING_TIMEOUT = 30.0
_PROBE_TIMEOUT = 15.0
_UPDATE = "Update it, or set the agent's `command` to a newer one."
_VERSION = re.compile(r"\d+\.\d+\.\d+")


@dataclass(frozen=True, kw_only=True)
class Executable:
    """An agent's program, which is looked for and run through `launch.workspace`.

    If the host fails, its methods raise `OSError`.
    """

    command: Sequence[str]  #: What starts it, unless the agent's settings have a `command`.
    install: str  #: What to do if it is missing, in Markdown.
    #: The path to try if the PATH has no usable program of the usual name.
    fallback: Callable[[Launch], Awaitable[str | None]] | None = None
    oldest: str | None = None  #: The oldest version that works, such as "2.1.0".
    #: The files that have passed, so that a start does not wait for `--version` each time.
    _recent_enough: set[FileInfo] = field(default_factory=set, init=False, compare=False)

    async def find(self, launch: Launch, *, any_version: bool = False) -> list[str]:
        """The words that start the agent, the first of them a full path. Raises `LaunchError`.

        A program before `oldest` is passed over, except with `any_version`, as for updating it.
        """
        name, *arguments = launch.agent.command or self.command
        problem = None
        async for path in self._candidates(launch):
            if any_version or not (outdated := await self._outdated(launch, path)):
                return [path, *arguments]
            problem = problem or f"{outdated} {_UPDATE}"
        where = f" on its machine ({launch.agent.machine})" if launch.agent.machine else ""
        raise LaunchError(problem or f"Cannot find the program `{name}`{where}. {self.install}")

    async def programs(self, launch: Launch) -> list[str]:
        """All that `find` may choose from, for `Needs.programs`."""
        name = (launch.agent.command or self.command)[0]
        if not (self.fallback and name == self.command[0]):
            return [name]
        fallback = await self.fallback(launch)
        return [name, fallback] if fallback else [name]

    async def check(
        self,
        launch: Launch,
        *,
        title: str,
        tested: str,
        update: str,
        login: Callable[[Launch, list[str]], Awaitable[Finding]],
    ) -> list[Finding]:
        """Whether it is installed and, if so, what `login` says of the words that `find` gave.

        `title` is the agent's name for people. A version before `tested` gets the advice `update`.
        """
        try:
            argv = await self.find(launch, any_version=True)
        except LaunchError:
            name = (launch.agent.command or self.command)[0]
            return [Finding("error", f"Cannot find the program {name}.", self.install)]
        try:
            findings = []
            version = await self._version(launch, argv)
            if outdated := self._too_old(argv[0], version):
                first = argv
                with suppress(LaunchError):
                    argv = await self.find(launch)
                if argv == first:
                    return [Finding("error", outdated, update)]
                findings.append(Finding("warning", f"{outdated} It is passed over.", update))
                version = await self._version(launch, argv)
            if not version:
                return [Finding("error", f"{argv[0]} did not report a version.", self.install)]
            text = f"{title} {version} is at {argv[0]}"
            if _numbers(version) < _numbers(tested):
                findings.append(Finding("warning", f"{text}, and is older than {tested}.", update))
            else:
                findings.append(Finding("ok", f"{text}."))
            return [*findings, await login(launch, argv)]
        except TimeoutError:
            return [Finding("error", f"{argv[0]} gave no answer in time.", self.install)]
        except OSError as error:
            return [Finding("error", f"{argv[0]} failed: {error}.", self.install)]

    @staticmethod
    async def probe(launch: Launch, argv: Sequence[str]) -> CompletedProcess:
        """Run a command that answers at once, such as `--version`, or raise `TimeoutError`."""
        # It runs where the agent would, but a missing workspace is no fault of the program's.
        folder = await launch.workspace.stat()
        cwd = "." if folder and folder.kind == "folder" else "/"
        completed = await launch.workspace.run(argv, cwd=cwd, timeout=_PROBE_TIMEOUT)
        if completed.timed_out:
            raise TimeoutError(f"{argv[0]} gave no answer in time")
        return completed

    @staticmethod
    def home(launch: Launch, variable: str, default: str) -> Path:
        """The agent's own folder: where a variable says, else `default` in the user's home."""
        if chosen := launch.env.get(variable):
            return launch.agent.workspace / chosen
        return Path(launch.env.get("HOME") or Path.home(), default)

    @staticmethod
    async def package(launch: Launch, name: str) -> Path | None:
        """The folder of a Python package beside the gateway's, on the agent's machine."""
        # A link that refuses is that of a sandbox being planned, which is done on its machine.
        if launch.agent.machine and not isinstance(launch.link, Refusing):
            argv = [launch.workspace.python, "-P", "-c", _FIND_PACKAGE, name]
            said = await launch.workspace.run(argv, cwd="/", timeout=_PROBE_TIMEOUT)
            origin = said.stdout.strip().rpartition("\n")[2] if said.code == 0 else None
        else:
            spec = await asyncio.to_thread(importlib.util.find_spec, name)
            origin = spec.origin if spec else None
        return Path(origin).parent if origin else None

    @staticmethod
    async def conversations(
        launch: Launch, newest: Callable[[str, str], Sequence[tuple[str, str, float]]], home: str
    ) -> list[Conversation]:
        """For `Backend.conversations`. Records that cannot be read count as none.

        `newest(home, workspace)` runs on the host, as `Workspace.run_function` has it, and gives
        each conversation's id, title and time.
        """
        workspace = launch.workspace
        try:
            found = await workspace.run_function(
                newest, home, str(workspace.root), timeout=_LISTING_TIMEOUT
            )
        except ConnectionError:
            raise
        except OSError as error:
            log.warning("cannot list the conversations in %s: %s", home, error)
            return []
        return [Conversation(name, one_line(title), time) for name, title, time in found]

    async def _candidates(self, launch: Launch) -> AsyncIterator[str]:
        for program in await self.programs(launch):
            if found := await launch.workspace.which(program):
                yield found

    async def _outdated(self, launch: Launch, path: str) -> str | None:
        """A wrapper of another name is not asked, since it may do its work whatever it is given."""
        if not self.oldest or Path(path).name != self.command[0]:
            return None
        if (file := await launch.workspace.stat(path)) in self._recent_enough:
            return None
        try:
            version = await self._version(launch, [path])
        except OSError:  # Starting it will show what is wrong.
            return None
        if not (outdated := self._too_old(path, version)) and file:
            self._recent_enough.add(file)
        return outdated

    async def _version(self, launch: Launch, argv: Sequence[str]) -> str | None:
        said = await self.probe(launch, [*argv, "--version"])
        found = _VERSION.search(said.stdout)
        return found[0] if found and said.code == 0 else None

    def _too_old(self, path: str, version: str | None) -> str | None:
        if version and self.oldest and _numbers(version) < _numbers(self.oldest):
            return f"`{path}` is version {version}, and the gateway needs {self.oldest} or newer."
        return None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
