"""Finding an agent's program and its home on a host, and asking the program about itself."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.contract.backend import Launch, LaunchError
from gateway.contract.checks import Finding
from gateway.host.results import CompletedProcess

_PROBE_TIMEOUT = 15.0
_VERSION = re.compile(r"\d+\.\d+\.\d+")


@dataclass(frozen=True, kw_only=True)
class Executable:
    """An agent's program, which is looked for and run through `launch.workspace`.

    If the host fails, its methods raise `OSError`.
    """

    command: Sequence[str]  #: What starts it, unless the agent's settings have a `command`.
    install: str  #: What to do if it is missing, in Markdown.
    #: The path to try if the usual name is not on the PATH. It is called in a worker thread.
    fallback: Callable[[], str | None] | None = None

    async def find(self, launch: Launch) -> list[str]:
        """The words that start the agent, the first of them a full path. Raises `LaunchError`."""
        name, *arguments = launch.agent.command or self.command
        found = await launch.workspace.which(name)
        if not found and self.fallback and name == self.command[0]:
            path = await asyncio.to_thread(self.fallback)
            found = path and await launch.workspace.which(path)
        if not found:
            raise LaunchError(f"Cannot find the program `{name}`. {self.install}")
        return [found, *arguments]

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
            argv = await self.find(launch)
        except LaunchError:
            name = (launch.agent.command or self.command)[0]
            return [Finding("error", f"Cannot find the program {name}.", self.install)]
        try:
            said = await self.probe(launch, [*argv, "--version"])
            if said.code != 0 or not (version := _VERSION.search(said.stdout)):
                return [Finding("error", f"{argv[0]} did not report a version.", self.install)]
            text = f"{title} {version[0]} is at {argv[0]}"
            if _numbers(version[0]) < _numbers(tested):
                installed = Finding("warning", f"{text}, and is older than {tested}.", update)
            else:
                installed = Finding("ok", f"{text}.")
            return [installed, await login(launch, argv)]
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


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
