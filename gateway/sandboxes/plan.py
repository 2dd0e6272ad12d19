"""Which sandbox serves an agent in a folder, and where its files are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gateway.config import confined
from gateway.config.model import Config
from gateway.contract.backend import Capability
from gateway.projects import naming


@dataclass(frozen=True, slots=True)
class Plan:
    """One sandbox. Other settings make another, so that a reload ends nothing that runs."""

    name: str
    agent: str
    folder: Path
    tools_url: str | None = None
    grants: frozenset[str] = frozenset()  #: See `Confinement.grants`.
    machine: str | None = None  #: None is the gateway's own.

    @classmethod
    def of(cls, config: Config, agent: str, folder: Path, tools_url: str | None = None) -> Self:
        """The sandbox that the config now gives a confined agent."""
        settings, folder = config.agents[agent], top_folder(config, folder)
        if Capability.TOOLS_HTTP not in config.backends[settings.backend].capabilities:
            tools_url = None
        table = settings.model_dump_json(
            exclude={*_KEYS_OF_A_LAUNCH, *_FOLDER_KEYS},
            exclude_defaults=True,
        )
        # Another machine's environment is not always known, and differs from login to login.
        place = config.machine_name or sorted(config.environment(agent).items())
        fixed = (agent, str(folder), table, place, tools_url)
        grants = settings.confine.grants if settings.confine else frozenset()
        name = naming.digest(repr((fixed, _projects_to_hide(config, agent))), 12)
        return cls(name, agent, folder, tools_url, grants, config.machine_name)

    def serves(self, agent: str, folder: Path) -> bool:
        return self.agent == agent and folder.is_relative_to(self.folder)

    def host_folder(self, state_dir: Path) -> Path:
        """The state directory of the host inside. Never open a path in it from outside."""
        return _files(state_dir, self.agent, self.folder) / "hosts" / self.name


_KEYS_OF_A_LAUNCH = ("model", "permissions", "instructions", "allowed_tools", "delegates")
_FOLDER_KEYS = ("workspace", "projects", "project_roots")


def _projects_to_hide(config: Config, agent: str) -> list[str]:
    """The configured ones in what `confine` lists. A sandbox that runs cannot hide one more."""
    confine = config.agents[agent].confine
    listed = (*confine.read, *confine.write) if confine else ()
    projects = {p.folder for each in config.agents_here.values() for p in naming.configured(each)}
    return sorted(str(p) for p in projects if any(map(p.is_relative_to, listed)))


def top_folder(config: Config, folder: Path) -> Path:
    """In a worktree that is its top, since the agent could put a link in any other's place."""
    return naming.worktree_of(config.state_dir, folder) or folder


def attachments(config: Config, agent: str, folder: Path) -> Path:
    """Holds a folder for each session. A sandbox reads its own sessions', and writes to none."""
    return _files(config.state_dir, agent, top_folder(config, folder)) / "attachments"


def all_attachments(state_dir: Path) -> list[Path]:
    """Each such folder that exists. Blocks."""
    return sorted(state_dir.glob("confined/*/folders/*/attachments"))


def all_host_folders(state_dir: Path) -> list[Path]:
    """Each `Plan.host_folder` that exists. Blocks."""
    return sorted(state_dir.glob("confined/*/folders/*/hosts/*"))


def _files(state_dir: Path, agent: str, folder: Path) -> Path:
    return confined.folder(state_dir, agent) / "folders" / naming.digest(folder, 12)
