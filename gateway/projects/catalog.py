"""The projects that an agent offers, and which of those that were found an admin has confirmed."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from gateway.config.model import LiveConfig
from gateway.contract.extension import UserError
from gateway.hosts.client import Client
from gateway.hosts.workspace import Workspace
from gateway.projects.naming import Project, configured, on_machine, with_root
from gateway.store import values
from gateway.store.database import Database

_CONFIRMED = "confirmed projects"  # The owner of these values in the store.
#: Words that mean something else after /project.
_RESERVED = ("default", "worktree", "worktrees")


class Catalog:
    def __init__(self, config: LiveConfig, db: Database, host: Client) -> None:
        self._config, self._db, self._host = config, db, host

    def workspace(self, agent: str, folder: Path) -> Workspace:
        """Outside any sandbox, and so only for finding folders: nothing in them is read or run."""
        return Workspace(folder, self._config.current.environment(agent), self._host)

    async def projects(self, agent: str) -> list[Project]:
        """Those in the config, then those that are found, the most recently changed first."""
        settings = self._config.current.agents[agent]
        known, found = configured(settings), list[Path]()
        if settings.project_roots:
            workspace = self.workspace(agent, settings.workspace)
            seen = set(await workspace.resolve(*(project.folder for project in known)))
            for real, folder in await _repositories(workspace, settings.project_roots):
                if real not in seen:
                    seen.add(real)
                    found.append(folder)
        return _with_distinct_names(known, found)

    async def is_confirmed(self, agent: str, project: Project) -> bool:
        if not project.found:
            return True
        return bool(await self._db.read(values.get, _CONFIRMED, await self._key(agent, project)))

    async def confirm(self, agent: str, project: Project, by: str) -> None:
        await self._db.write(values.put, _CONFIRMED, await self._key(agent, project), {"by": by})

    async def require_confirmed(self, agent: str, project: Project) -> None:
        if not await self.is_confirmed(agent, project):
            name = project.name
            raise UserError(f"{name} needs an admin to confirm it, with `/project {name}`.")

    async def _key(self, agent: str, project: Project) -> str:
        """The real path, so that a link in a confirmed folder's place is not confirmed too."""
        [real] = await self.workspace(agent, project.folder).resolve(".")
        return on_machine(self._config.current.machine_name, real)


async def _repositories(workspace: Workspace, roots: tuple[Path, ...]) -> list[tuple[Path, Path]]:
    """The real path of each, and its path by its root. A link that leads out of a root is none."""
    found = []
    for root, real_root in zip(roots, await workspace.resolve(*roots), strict=True):
        matches = await workspace.glob(root, "[!.]*/.git")
        folders = await workspace.resolve(*(git.path.parent for git in matches))
        for git, real in zip(matches, folders, strict=True):
            if real.parent == real_root:
                found.append((git.modified_at, real, root / real.name))
    return [(real, folder) for _, real, folder in sorted(found, reverse=True)]


def _with_distinct_names(known: list[Project], folders: list[Path]) -> list[Project]:
    """A found project whose name another has too is named with its root, or by its whole path."""
    usual, *named = known
    if any(project.name == usual.name for project in named):
        known = [replace(usual, name="default"), *named]
    found = [Project(folder.name, folder, found=True) for folder in folders]
    for longer in (with_root, str):
        uses = Counter([*_RESERVED, *(p.name.casefold() for p in (*known, *found))])
        found = [
            replace(p, name=longer(p.folder)) if uses[p.name.casefold()] > 1 else p for p in found
        ]
    return [*known, *found]
