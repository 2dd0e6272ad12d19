"""Which project a folder belongs to. Paths and the config tell, so nothing here reads a disk."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from gateway.base import digests
from gateway.base.markdown import escape
from gateway.config.model import Config
from gateway.contract.settings import AgentSettings
from gateway.contract.views import Address
from gateway.store.sessions import SessionRecord


@dataclass(frozen=True, slots=True)
class Project:
    name: str
    folder: Path  #: The main folder, and never one of its worktrees.
    found: bool = False  #: It lies below one of `project_roots`, and the config does not name it.


def configured(agent: AgentSettings) -> list[Project]:
    """The default workspace, and then `projects`. A key there names the workspace too."""
    named = [Project(name, folder) for name, folder in agent.projects.items()]
    usual = next((p for p in named if p.folder == agent.workspace), None)
    return [usual or _by_folder(agent.workspace), *(p for p in named if p is not usual)]


def project_of(config: Config, agent: str, folder: Path) -> Project:
    """The project of a session's folder. One that the config does not lead to stands for itself."""
    settings = config.agents.get(agent)
    known, roots = (configured(settings), settings.project_roots) if settings else ([], ())
    if project := next((p for p in known if p.folder == folder), None):
        return project
    if worktree := worktree_of(config.state_dir, folder):
        name = worktree.parent.name.rpartition("-")[0]
        for project in (*known, *(_found(root / name, known) for root in roots)):
            if worktrees_folder(config.state_dir, project.folder) == worktree.parent:
                return project
        return Project(name, folder)
    if folder.parent in roots:
        return _found(folder, known)
    return _by_folder(folder)


def label(project: str, record: SessionRecord) -> str:
    """A session's project and title, in Markdown."""
    return f"*{escape(f'{project} · {record.title.strip() or record.id}'.strip())}*"


def labelled(text: str, project: str, record: SessionRecord) -> str:
    """A message of a session that its chat is not on."""
    if record.child_of:
        return f"🤖 *{escape(f'{record.agent}: {record.title}')}*\n\n{text}"
    return f"↪️ {label(project, record)}\n\n{text}"


# Worktrees. Stored sessions have these paths, so the way to spell them never changes.


def on_machine(machine: str | None, folder: Path) -> str:
    """A folder as it is stored, told apart from those of other machines."""
    return str(folder) if machine is None else f"{machine}:{folder}"


def worktrees_folder(state_dir: Path, project: Path) -> Path:
    return state_dir / "worktrees" / f"{project.name}-{digest(project)}"


def chat_worktree(at: Address) -> str:
    return _slug(f"{at.channel}-{at.chat}")


def branch_worktree(branch: str, key: str) -> str:
    return f"{_slug(branch)[:40]}-{digest(key)}"


def worktree_of(state_dir: Path, folder: Path) -> Path | None:
    """The top of the gateway's worktree that holds a folder, if one does."""
    top = state_dir / "worktrees"
    parts = folder.relative_to(top).parts if folder.is_relative_to(top) else ()
    return top.joinpath(*parts[:2]) if len(parts) >= 2 else None


def for_thread(state_dir: Path, folder: Path, thread: Address) -> Path:
    """Where a thread works if its parent does in `folder`. A worktree is never shared."""
    root = worktree_of(state_dir, folder)
    return root.with_name(chat_worktree(thread)) / folder.relative_to(root) if root else folder


def digest(value: str | Path, length: int = 6) -> str:
    return digests.digest(os.fsencode(value), length)


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]", "-", text)


def with_root(folder: Path) -> str:
    """The name of a found project whose own name another project has too."""
    return f"{folder.parent.name}/{folder.name}"


def _found(folder: Path, known: list[Project]) -> Project:
    taken = any(project.name.casefold() == folder.name.casefold() for project in known)
    return Project(with_root(folder) if taken else folder.name, folder, found=True)


def _by_folder(folder: Path) -> Project:
    return Project(folder.name or str(folder), folder)
