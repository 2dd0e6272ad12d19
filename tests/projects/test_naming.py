"""Which project a folder belongs to."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.api import AgentSettings
from gateway.projects.naming import Project, project_of

AGENT = AgentSettings(
    backend="claude",
    workspace="/code/shop",
    projects={"site": "/code/blog", "api": "/mono/services/api"},
    project_roots=["/code", "/play"],
)
CONFIG = SimpleNamespace(state_dir=Path("/state"), agents={"main": AGENT})


@pytest.mark.parametrize(
    ("folder", "name", "main", "found"),
    [
        ("/code/shop", "shop", "/code/shop", False),
        ("/code/blog", "site", "/code/blog", False),
        ("/play/my-game", "my-game", "/play/my-game", True),
        ("/state/worktrees/shop-89eba2/telegram-1", "shop", "/code/shop", False),
        ("/state/worktrees/api-41b555/fix/services/api", "api", "/mono/services/api", False),
        ("/state/worktrees/my-game-c32e85/fix", "my-game", "/play/my-game", True),
        ("/state/worktrees/gone-000000/fix", "gone", "/state/worktrees/gone-000000/fix", False),
        ("/play/shop", "play/shop", "/play/shop", True),
        ("/elsewhere/notes", "notes", "/elsewhere/notes", False),
    ],
)
def test_a_folder_leads_to_its_project(folder, name, main, found):
    assert project_of(CONFIG, "main", Path(folder)) == Project(name, Path(main), found)
