"""Worktrees of real repositories, with no gateway."""

import hashlib
import shutil
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from gateway.api import Address, UserError
from gateway.config.model import LiveConfig
from gateway.projects import naming, worktrees
from gateway.projects.naming import Project
from tests.support.repositories import commit, git, repository

CHAT = Address("telegram", "-100_7")


@pytest.fixture
def shop(config):
    return Project("shop", repository(config.agents["main"].workspace))


@pytest.fixture
def trees(config, catalog):
    hosts = SimpleNamespace(of=lambda agent, folder: None, discard=AsyncMock())
    return worktrees.Worktrees(LiveConfig(config), catalog, hosts)


def head(opened):
    return git(opened.folder, "rev-parse", "HEAD")


async def test_every_kind_of_branch(trees, shop, tmp_path):
    origin = tmp_path / "origin"
    git(tmp_path, "clone", "-q", shop.folder, origin)
    git(origin, "switch", "-qc", "theirs")
    theirs = commit(origin, "theirs.py")
    git(origin, "branch", "both")
    git(shop.folder, "remote", "add", "-f", "origin", origin)
    git(shop.folder, "update-ref", "refs/remotes/fork/both", theirs)
    git(shop.folder, "remote", "add", "fork", origin)
    git(shop.folder, "branch", "fix/cart")

    async def on(branch, key="key"):
        opened = await trees.on_branch("main", shop, branch, key)
        assert git(opened.folder, "branch", "--show-current") == opened.branch
        return opened

    local = await on("fix/cart")
    assert (local.how, local.branch) == ("local", "fix/cart")
    again = await on("fix/cart", "other")
    assert (again.how, again.folder) == ("existing", local.folder)
    new = await on("fix-cart")
    assert (new.how, new.start) == ("new", "main") and new.folder != local.folder

    remote = await on("theirs")
    assert (remote.how, head(remote)) == ("remote", theirs)
    assert git(remote.folder, "rev-parse", "--abbrev-ref", "@{u}") == "origin/theirs"
    with pytest.raises(UserError, match="Several remotes"):
        await on("both")
    assert (await on("fork/both")).branch == "both"

    beside = await on("main")
    assert (beside.how, beside.start) == ("beside", "main") and beside.branch != "main"
    assert (await on("main")).folder == beside.folder  # As after a crash.
    assert (await on("main", "other")).folder != beside.folder

    git(local.folder, "switch", "-qc", "moved-on")
    assert (await on("fix/cart")).folder != local.folder
    for name in ("-f", "a..b", "HEAD", "@{-1}", "refs/heads/x", "a\0b", "x" * 300):
        with pytest.raises(UserError, match="cannot be the name"):
            await on(name)


async def test_a_chats_own_is_found_again_and_their_number_is_limited(
    trees, shop, config, monkeypatch
):
    digest = hashlib.sha256(bytes(shop.folder)).hexdigest()[:6]
    released = config.state_dir / f"worktrees/shop-{digest}/telegram--100_7"
    git(shop.folder, "worktree", "add", "-qb", "gateway/telegram--100_7", released)
    work = commit(released, "work.py")
    opened = await trees.of_chat("main", shop, CHAT)
    assert (opened.folder, opened.how) == (released, "existing")

    shutil.rmtree(released)
    assert head(await trees.of_chat("main", shop, CHAT)) == work

    monkeypatch.setattr(worktrees, "MAX_PER_PROJECT", 2)
    fresh = await trees.fresh("main", shop, "one")
    assert not (fresh.folder / "work.py").exists()
    assert (await trees.fresh("main", shop, "one")).folder == fresh.folder
    with pytest.raises(UserError, match="has 2 worktrees"):
        await trees.fresh("main", shop, "two")


async def test_a_thread_begins_at_its_parents_commits_or_else_at_the_projects(trees, shop):
    parent = (await trees.of_chat("main", shop, CHAT)).folder
    newer = commit(shop.folder, "newer.py")
    assert head(await trees.of_chat("main", shop, Address("discord", "1"), like=parent)) == newer
    own = commit(parent, "own.py")
    assert head(await trees.of_chat("main", shop, Address("discord", "2"), like=parent)) == own


async def test_a_project_inside_a_repository_and_one_that_is_none(trees, shop, config, tmp_path):
    (shop.folder / "api").mkdir()
    commit(shop.folder, "api/api.py")
    api = await trees.of_chat("main", Project("api", shop.folder / "api"), CHAT)
    whole = await trees.of_chat("main", shop, CHAT)
    assert (api.folder / "api.py").exists() and api.branch != whole.branch
    thread = naming.for_thread(config.state_dir, api.folder, Address("discord", "1"))
    assert thread.parts[-2:] == ("discord-1", "api")

    (plain := tmp_path / "plain").mkdir()
    with pytest.raises(UserError, match="not a git repository"):
        await trees.fresh("main", Project("plain", plain), "key")
    git(plain, "init", "-q")
    with pytest.raises(UserError, match="first commit"):
        await trees.fresh("main", Project("plain", plain), "key")
    with pytest.raises(UserError, match="needs an admin to confirm"):
        await trees.fresh("main", Project("shop", shop.folder, found=True), "key")


async def test_removal_keeps_every_commit_and_a_file_that_nobody_was_asked_about(trees, shop):
    commit(shop.folder, ".gitignore", ".env\n")
    git(shop.folder, "config", "status.showUntrackedFiles", "no")

    async def fresh(key):
        opened = await trees.fresh("main", shop, key)
        [worktree] = [w for w in await trees.listing("main") if w.root == opened.folder]
        return worktree

    async def remove(worktree):
        return await trees.remove("main", worktree, await trees.contents("main", worktree))

    clean = await fresh("clean")
    asked_about = await trees.contents("main", clean)
    assert not asked_about.holds_work
    (clean.root / "late.py").touch()
    with pytest.raises(UserError):
        await trees.remove("main", clean, asked_about)
    (clean.root / ".env").touch()
    contents = await trees.contents("main", clean)
    assert (contents.changed, contents.ignored) == (("late.py",), (".env",))
    assert await remove(clean) is None and not clean.root.exists()
    assert git(shop.folder, "branch", "--list", "gateway/*") == ""

    for key in ("on-a-branch", "detached"):
        worktree = await fresh(key)
        if key == "detached":
            git(worktree.root, "switch", "-q", "--detach")
        work = commit(worktree.root, f"{key}.py")
        assert git(shop.folder, "rev-parse", await remove(worktree)) == work
    assert await trees.listing("main") == []
