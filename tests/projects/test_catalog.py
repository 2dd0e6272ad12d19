"""Finding and confirming projects, and reading what follows /project."""

import pytest

from gateway.api import UserError
from gateway.builtin.projects.request import Request, parse


def offer(config, **keys):
    config.agents["main"] = config.agents["main"].model_copy(update=keys)


async def test_each_repository_is_found_once_under_a_name_of_its_own(config, catalog, tmp_path):
    code, play = tmp_path / "code", tmp_path / "play"
    for root, names in {code: "shop blog API game", play: "api shop worktree"}.items():
        for name in names.split():
            (root / name / ".git").mkdir(parents=True)
    for name in ("code/.hidden/.git", "code/notes", "code/deep/below/.git", "outside/.git"):
        (tmp_path / name).mkdir(parents=True)
    (code / "link-out").symlink_to(tmp_path / "outside")
    (code / "link-in").symlink_to("game")
    offer(config, projects={"site": code / "blog"}, project_roots=(code, play, code))

    found = {p.name: (p.folder, p.found) for p in await catalog.projects("main")}
    assert found == {
        "shop": (code / "shop", False),
        "site": (code / "blog", False),
        "game": (code / "game", True),
        "code/API": (code / "API", True),
        "play/api": (play / "api", True),
        "play/shop": (play / "shop", True),
        "play/worktree": (play / "worktree", True),
    }


async def test_a_link_in_a_confirmed_projects_place_is_not_confirmed(config, catalog, tmp_path):
    game = tmp_path / "play/game"
    (game / ".git").mkdir(parents=True)
    offer(config, project_roots=(game.parent,))
    _, project = await catalog.projects("main")
    assert not await catalog.is_confirmed("main", project)
    await catalog.confirm("main", project, "test:1")
    assert await catalog.is_confirmed("main", project)
    game.symlink_to(game.rename(tmp_path / "other"))
    assert not await catalog.is_confirmed("main", project)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("my  shop", Request("my shop")),
        ("worktree", Request("", "own")),
        ("my shop Worktree new", Request("my shop", "fresh")),
        ("shop @fix/cart", Request("shop", "branch", "fix/cart")),
        ("shop@0123456789", Request("shop", "branch", "0123456789")),
        ("`@deps/@types`", Request("", "branch", "deps/@types")),
        ("shop branch worktree", Request("shop", "branch", "worktree")),
        ("shop @worktree", Request("shop", "branch", "worktree")),
        ("odd@name", Request("odd@name")),
        ("odd@name @fix", Request("odd@name", "branch", "fix")),
    ],
)
def test_what_follows_the_command(text, meant):
    assert parse(text, {"odd@name"}) == meant
    assert not meant.worktree or parse(f"shop{meant.ending}").branch == meant.branch


@pytest.mark.parametrize("text", ["shop @", "shop <@&123>", "x" * 5000])
def test_what_is_refused(text):
    with pytest.raises(UserError):
        parse(text)
