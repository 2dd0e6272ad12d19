"""Following paths outside a sandbox, without being led astray by what an agent has written."""

import errno
import os
import sys
from pathlib import Path

from gateway.config import confined
from gateway.config.launches import plain_launch
from gateway.config.model import Config
from gateway.contract.backend import LaunchError

_MAX_LINKS = 40


class UntrustedLink(LaunchError):
    def __init__(self, link: Path) -> None:
        super().__init__(
            f"{link} is a link in a folder that a confined agent can write to, so it is not "
            "followed. Put the real path in the config."
        )


class Resolver:
    """Finds real paths, and remembers the links on the way. It blocks."""

    def __init__(self, config: Config) -> None:
        self.links: dict[Path, str] = {}
        writable, holders = list[Path](), [config.state_dir / "worktrees"]
        for name, agent in config.agents_here.items():
            if agent.confine:
                writable += [agent.workspace, *agent.projects.values(), *agent.confine.write]
                writable += homes(config, name)
                holders += agent.project_roots
        self._writable = [Path(os.path.realpath(folder)) for folder in writable]
        #: Each folder directly in one of these is writable, and these themselves are not.
        self._holders = [Path(os.path.realpath(folder)) for folder in holders]

    def is_writable(self, real: Path) -> bool:
        """Whether any confined agent can change what is in this folder, or in this file."""
        return any(map(real.is_relative_to, self._writable)) or any(
            holder in real.parents for holder in self._holders
        )

    def real(self, path: Path) -> Path:
        """Like `os.path.realpath`, but raises `UntrustedLink`."""
        real, parts, followed = Path("/"), list(path.parts), 0
        while parts:
            step = Path(os.path.normpath(real / parts.pop(0)))
            if not step.is_symlink():
                real = step
                continue
            # The gateway's virtual environment has links, and is read-only in every sandbox.
            if self.is_writable(real) and not real.is_relative_to(os.path.realpath(sys.prefix)):
                raise UntrustedLink(step)
            if (followed := followed + 1) > _MAX_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
            self.links[step] = target = str(step.readlink())
            parts[:0] = Path(target).parts
        return real

    def search_path(self, path: str) -> str:
        """A PATH less the folders in which a confined agent could put a program."""
        return os.pathsep.join(filter(self._is_safe, path.split(os.pathsep)))

    def _is_safe(self, folder: str) -> bool:
        try:
            return folder.startswith("/") and not self.is_writable(self.real(Path(folder)))
        except (UntrustedLink, OSError):
            return False


def homes(config: Config, agent: str) -> list[Path]:
    """A confined agent's own home, and any other that its `env` names."""
    backend, launch = plain_launch(config, agent)
    own = confined.home(config.state_dir, agent)
    found = [own]
    for named in (launch.env["HOME"], backend.home(launch)):
        folder = Path(os.path.normpath(launch.agent.workspace / named))
        if not any(map(folder.is_relative_to, (*found, launch.agent.workspace))):
            found.append(folder)
    return found
