"""The sandbox of a confined agent: what it holds, and the plugin that builds it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gateway.contract.checks import Finding


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a confined agent cannot work without."""

    programs: Sequence[str] = ()  #: Names on the PATH, or paths. Those that are found are readable.
    addresses: Sequence[str] = ()  #: Its model's and its sign-in's: URLs, or `HOST:PORT`.


@dataclass(frozen=True, kw_only=True)
class SandboxSpec:
    """What can be reached from a sandbox, besides the system's own programs.

    Every path is real, and exists. Of two that hold a file, the deeper one decides.
    """

    read: Sequence[Path]
    write: Sequence[Path]
    hidden: Sequence[Path]
    read_only: Sequence[Path]  #: Exceptions from `write`.
    #: The links that lead to those paths, with their targets. They must lead there inside too.
    links: Mapping[Path, str]
    network: Sequence[str]  #: As in `Confinement`.
    memory: int | None  #: In bytes. For None, here and below, the runtime may choose a cap.
    processes: int | None
    #: For the runtime itself. No confined agent can write to a folder of this PATH.
    env: Mapping[str, str]
    #: The variables that name the proxy which leads out of this machine. They may hold a login.
    proxies: Mapping[str, str]
    #: An empty folder for the runtime's own files. It is hidden, and short enough for sockets.
    scratch: Path
    state_dir: Path


@dataclass(frozen=True, kw_only=True)
class SandboxCommand:
    """A command that builds a sandbox, and runs another in it on the same standard streams."""

    argv: Sequence[str]
    env: Mapping[str, str]  #: The whole environment.
    cwd: Path
    warnings: Sequence[str] = ()  #: For the chat: what was asked for and does not hold.
    #: For `gateway doctor`: how far memory and processes are capped, also by default.
    caps: Sequence[Finding] = ()


class SandboxRuntime(ABC):
    """A way to build sandboxes. Ending a command's process tree must end all that is inside."""

    @abstractmethod
    async def wrap(self, spec: SandboxSpec, argv: Sequence[str]) -> SandboxCommand:
        """Raises `LaunchError` if no sandbox can be built.

        The command's output is for the two methods below, and not for a person.
        """

    @abstractmethod
    def refused(self, line: str) -> str | None:
        """The `HOST:PORT` that was refused, if this line of output tells of that."""

    @abstractmethod
    def explain(self, lines: Sequence[str]) -> str:
        """Why a sandbox did not start, in Markdown, given the last lines of its output."""

    async def check(self, state_dir: Path, search: str) -> Sequence[Finding]:
        """For `gateway doctor`: whether this machine can build sandboxes, with this PATH."""
        return ()

    async def set_up(self, state_dir: Path) -> Sequence[Finding]:
        """For `gateway init`: install what it needs, and say what is still missing."""
        return ()
