"""A confined agent's worktrees are made, used and removed in sandboxes."""

import pytest

from gateway.testing import Say, eventually
from tests.support.confinement import confine, run_script
from tests.support.repositories import IDENTITY, commit, git, repository
from tests.support.scripts import bash, told

COMMIT = f"echo new > new.py && git add new.py && git {' '.join(IDENTITY)} commit -qm Confined"


def worktree(gateway, pattern):
    (found,) = gateway.state_dir.glob(f"worktrees/*/{pattern}")
    return found


async def test_each_kind_of_branch_and_of_project(gateway, chat, tmp_path):
    shop, blog = repository(gateway.workspace), repository(gateway.root / "code/blog")
    git(tmp_path, "clone", "-q", shop, "origin")
    git(tmp_path / "origin", "switch", "-qc", "theirs")
    theirs = commit(tmp_path / "origin", "theirs.py")
    git(shop, "remote", "add", "-f", "origin", tmp_path / "origin")
    git(shop, "branch", "local")
    (part := repository(gateway.root / "whole") / "part").mkdir()
    git(part, "worktree", "add", "-q", linked := gateway.root / "linked")
    confine(gateway)
    gateway.agent["projects"] = {"part": str(part), "linked": str(linked)}
    gateway.agent["project_roots"] = [str(blog.parent)]
    await gateway.start()

    await told(chat, "/project @local", "in a new worktree on `local`")
    await told(chat, "/project @unknown", "on the new branch `unknown`, from `main`")
    await told(chat, "/project @main", "checked out elsewhere")
    await told(chat, "/project @theirs", "does not track")
    assert git(worktree(gateway, "theirs-*"), "rev-parse", "HEAD") == theirs
    assert "theirs" not in (shop / ".git/config").read_text()

    for name in ("part", "linked"):
        await told(chat, f"/project {name} worktree", "the main folder of a repository")

    await chat.press(await told(chat, "/project blog worktree", "confirmed"), "Confirm and open")
    await chat.sees("New session in **blog**")
    await run_script(gateway, chat, COMMIT, worktree(gateway, "test-*"))
    assert git(blog, "log", "-1", "--format=%s", "--branches=gateway/*") == "Confined"
    listing = await told(chat, "/worktrees", "1 unmerged commit")
    assert listing.text.count("clean") == 3


async def test_one_is_removed_and_made_again_and_leads_to_no_other_repository(gateway, chat):
    shop, other = repository(gateway.workspace), repository(gateway.root / "other")
    commit(other, "private.py", "words-from-elsewhere\n")
    confine(gateway)
    await gateway.start()
    await told(chat, "/project worktree", "New session")
    folder = worktree(gateway, "*")
    await run_script(gateway, chat, "true", folder)
    await gateway.session(state="idle")

    await chat.press(await told(chat, "/worktrees", "1 changed file"), "🗑 1")
    label = "Remove, and lose the changes"
    await chat.press(await chat.offered(label), label)
    await chat.sees("Removed")
    assert not folder.exists()
    assert git(shop, "branch", "--list", "gateway/*") == ""

    await told(chat, "/project worktree", "New session")
    await told(chat, "/sh ls", "app.py")

    await run_script(
        gateway, chat, f"echo {other}/.git > $(git rev-parse --git-dir)/commondir", folder
    )
    (folder / ".git").write_text(f"gitdir: {other}/.git\n")
    await gateway.stop()
    await gateway.start()
    assert "words-from" not in await run_script(
        gateway, chat, f"git -C {other} show; git show", folder
    )
    await told(chat, "/worktrees", "unreadable")


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_a_thread_has_its_own_and_cannot_read_its_channels(gateway, model, platform):
    repository(gateway.workspace)
    platform.settings["threads"] = True
    confine(gateway)
    await gateway.start()
    channel = platform.group()
    await told(channel, "/project @feature", "on the new branch")
    commit(parent := worktree(gateway, "feature-*"), "base.py", "committed\n")
    (parent / "dirty.py").write_text("not-shared\n")

    model.script("cue-thread", bash(f"cat base.py {parent}/dirty.py"), Say("done"))
    channel.say("cue-thread")

    def results():
        return [result for call in model.calls_for("cue-thread") for result in call.tool_results]

    (output,) = await eventually(results, "the command's output")
    assert ("committed" in output, "not-shared" in output) == (True, False)
