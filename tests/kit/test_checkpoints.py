"""Checkpoints, on real git."""

import asyncio
import os
import shutil
import stat
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.api import Checkpoints, FileChange, UserError, Workspace
from gateway.kit.checkpoints import restoring, taking

ENV = {
    "PATH": os.environ["PATH"],
    "HOME": "/nonexistent",
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    },
}


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=ENV, capture_output=True)
    assert not done.returncode, done.stderr
    return done.stdout.decode()


def files(folder):
    """Each file with its mode and bytes, and each link with its target."""
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if name.split("/")[0] == ".git":
            continue
        if path.is_symlink():
            found[name] = os.fsencode(path.readlink())
        elif path.is_file():
            found[name] = (stat.S_IMODE(path.stat().st_mode), path.read_bytes())
    return found


def git_dir(folder):
    return {k: v for k, v in files(folder / ".git").items() if "gateway-checkpoints" not in k}


class Direct:
    """Calls the host's functions in this process, which saves starting Python for each."""

    def __init__(self, root):
        self.root = root

    async def run_function(self, function, *arguments, timeout):
        try:
            return function(*arguments)
        except SystemExit as refusal:
            raise OSError(str(refusal)) from None


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    for name, value in ENV.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def repo(tmp_path):
    (repo := tmp_path / "repo").mkdir()
    sh(repo, "git init -q; echo one > a; echo two > b; git add .; git commit -qm first")
    return repo


async def turn(folder, script):
    """Checkpoints around a script."""
    checkpoints = Checkpoints(Direct(folder))
    before = await checkpoints.take()
    sh(folder, script)
    return checkpoints, before, await checkpoints.take()


async def undo(checkpoints, before, after):
    """Restore, and check on the way that the dry run tells the truth."""
    planned = await checkpoints.restore(before, after, dry_run=True)
    done = {file.path: file.status for file in await checkpoints.restore(before, after)}
    assert {file.path: file.status.replace("ready", "restored") for file in planned} == done
    return done


# Any edits

NAMES = ["a", "a/b", "a/b/c", "d/e", "d", "run.sh", "t.txt", '-x "\n*', os.fsdecode(b"caf\xe9")]
names = st.sampled_from(NAMES)
contents = st.sampled_from([b"", b"x\r\ny\n", b"y\r\nx\n", b"$Id: 1 $\n"]) | st.binary(max_size=8)
modes = st.sampled_from([0o644, 0o600, 0o755, 0o664, 0o700, 0o444])
edits = st.lists(
    st.tuples(st.just("write"), names, contents)
    | st.tuples(st.just("chmod"), names, modes)
    | st.tuples(st.just("link"), names, st.sampled_from(["t.txt", "../outside", "nowhere"]))
    | st.tuples(st.just("move"), names, names)
    | st.tuples(st.just("remove"), names, st.none()),
    max_size=6,
)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_way(root, name):
    for folder in reversed(Path(name).parents[:-1]):
        if (root / folder).is_symlink() or not (root / folder).is_dir():
            remove(root / folder)
            (root / folder).mkdir()
    return root / name


def apply(root, edits):
    for action, name, value in edits:
        path = make_way(root, name)
        is_file = path.is_file() and not path.is_symlink()
        if action == "chmod":
            if is_file:
                path.chmod(value)
        elif action == "move":
            with suppress(OSError):
                path.replace(make_way(root, value))
        elif action == "write" and is_file and os.access(path, os.W_OK):
            was = path.stat()  # In place and under the old date, which is the hardest to notice.
            path.write_bytes(value)
            os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        else:
            remove(path)
            if action == "write":
                path.write_bytes(value)
            elif action == "link":
                path.symlink_to(value)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A repository that converts all it can, with a stash and something staged."""
    sh(
        folder := tmp_path_factory.mktemp("template"),
        r"""
        git init -q --template=; git config core.autocrlf true; git config core.fileMode false
        echo '* text ident' > .gitattributes; mkdir d
        printf 'x\r\ny\n' | tee a d/e run.sh > t.txt; chmod 755 run.sh; chmod 600 t.txt
        git add .; git commit -qm first; echo stashed > a; git stash -q
        echo staged > a; git add a; git update-index --assume-unchanged t.txt
        """,
    )
    return folder


@settings(max_examples=int(os.environ.get("UNDO_EXAMPLES", 25)), deadline=None, database=None)
@given(earlier=edits, during=edits, since=edits)
@example([], [("write", "t.txt", b"y\r\nx\n"), ("chmod", "run.sh", 0o700)], [])
@example([], [("write", "a/b/c", b""), ("write", "d", b""), ("remove", "t.txt", None)], [])
@example([], [("write", "a/b/c", b""), ("remove", "d", None)], [("link", "d", "../outside")])
@example([], [("write", "a/b/c", b"")], [("write", "a/b", b"mine")])
def test_undo_gives_back_bytes_and_modes_and_loses_nothing(template, earlier, during, since):
    async def story(root, outside):
        checkpoints, repository = Checkpoints(Direct(root)), git_dir(root)
        await checkpoints.take()
        apply(root, earlier)
        old, before = files(root), await checkpoints.take()
        apply(root, during)
        new, after = files(root), await checkpoints.take()
        apply(root, since)
        latest = files(root)

        statuses = await undo(checkpoints, before, after)
        kept = {name for name in NAMES + list(latest) if latest.get(name) != new.get(name)}
        expected = {name: latest[name] for name in kept & latest.keys()}
        for name, file in old.items():
            unedited = latest.get(name) == new.get(name)
            if unedited and not any(overlap(name, other) for other in kept & latest.keys()):
                expected[name] = file
        assert files(root) == expected

        restored = [path for path, status in statuses.items() if status == "restored"]
        await checkpoints.restore(after, before, only=restored)
        assert files(root) == latest
        assert git_dir(root) == repository
        assert not list(outside.iterdir())

    def overlap(one, other):
        return one.startswith(f"{other}/") or other.startswith(f"{one}/")

    with tempfile.TemporaryDirectory() as scratch:
        (outside := Path(scratch, "outside")).mkdir()
        asyncio.run(story(shutil.copytree(template, Path(scratch, "repo")), outside))


# What is covered


async def test_through_a_workspace_with_several_at_once(repo):
    checkpoints = Checkpoints(Workspace(repo, ENV))
    before, again = await asyncio.gather(
        checkpoints.take(), Checkpoints(Workspace(repo, ENV)).take()
    )
    assert before == again
    sh(repo, r"echo more >> a; rm b; printf '\0' > $(printf 'caf\351')")
    after = await checkpoints.take()
    assert await checkpoints.changes(before, after) == [
        FileChange("a", "changed", 1, 0),
        FileChange("b", "removed", 0, 1),
        FileChange("caf\ufffd", "added", 0, 0),
    ]
    assert "+more" in await (await checkpoints.git()).output("diff", "HEAD", after)
    await checkpoints.restore(before, after, only=["b", "caf\ufffd"])
    assert sh(repo, "git status --porcelain; git fsck --strict; git log --all --format=%s") == (
        " M a\nfirst\n"
    )


async def test_a_checkpoint_under_way_spoils_no_comparison(repo):
    sh(repo, "echo 'b -diff' > .gitattributes")
    checkpoints, before, after = await turn(repo, "echo more | tee -a a >> b")
    # Git removes the index's old shared part before it replaces the index that names it.
    sh(repo, "rm .git/gateway-checkpoints/*/sharedindex.*")
    assert await checkpoints.changes(before, after) == [
        FileChange("a", "changed", 1, 0),
        FileChange("b", "changed", 0, 0),
    ]
    assert await undo(checkpoints, before, after) == {"a": "restored", "b": "restored"}


async def test_what_was_left_out_is_never_deleted(repo, monkeypatch):
    monkeypatch.setattr(taking, "MAX_FILE_BYTES", 100)
    sh(
        repo,
        r"""
        printf '.env\nbuild/\n*.log\nb\n' > .gitignore; mkdir build logs nested
        echo secret | tee .env build/out logs/1.log nested/file notes > forced.log
        head -c 200 /dev/zero > shrinks; git init -q nested; mkfifo pipe
        git init -q module; git -C module commit -q --allow-empty -m x; git add module 2>&1
        """,
    )
    taken = await turn(
        repo,
        """
        printf 'notes\nb\n*.log\n' > .gitignore; git add -f forced.log; rm -rf nested/.git
        echo more | tee -a .env b logs/README module/file > shrinks; head -c 200 /dev/zero > a
        """,
    )
    assert await undo(*taken) == dict.fromkeys([".gitignore", "b", "logs/README"], "restored")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
async def test_what_could_not_be_read_is_never_deleted(repo):
    sh(repo, "mkdir shut fixed; echo x | tee shut/x fixed/x > locked; chmod 0 shut locked")
    taken = await turn(repo, "chmod 700 shut locked; echo y | tee a > fixed/x; chmod 500 fixed")
    statuses = {file.path: file.status for file in await taken[0].restore(*taken[1:])}
    assert statuses == {"a": "restored", "fixed/x": "failed"}


async def test_a_private_folder_comes_back_private(repo):
    sh(repo, "mkdir -m 700 keys; echo k > keys/k")
    await undo(*await turn(repo, "rm -r keys; mkdir -p new/deep; echo x > new/deep/x"))
    assert stat.S_IMODE((repo / "keys").stat().st_mode) == 0o700
    assert not (repo / "new").exists()


@pytest.mark.parametrize(
    "setup",
    [
        "git init -q ../work",
        "git init -q --object-format=sha256 ../work",
        "git worktree add -q ../work",
        "mkdir 'sub [1]'; ln -s 'repo/sub [1]' ../work",
    ],
    ids=["no commit", "sha256", "worktree", "subfolder"],
)
async def test_kinds_of_workspace(repo, setup):
    sh(repo, setup)
    work = repo.parent / "work"
    sh(work, "echo old > a")
    taken = await turn(work, f"echo new | tee a c > {repo}/b")
    assert await undo(*taken) == {"a": "restored", "c": "restored"}
    assert sh(work, f"cat a {repo}/b; test ! -e c") == "old\nnew\n"


async def test_folders_that_get_no_checkpoint(repo, tmp_path, monkeypatch):
    assert await Checkpoints(Workspace(tmp_path, ENV)).take() is None
    with pytest.raises(UserError, match=r"^A home folder gets no checkpoints\.$"):
        await Checkpoints(Workspace(repo, {**ENV, "HOME": str(repo)})).take()
    sh(repo, "mkdir ignored; echo x > ignored/x; echo '*' > .gitignore")
    assert await Checkpoints(Direct(repo / "ignored")).take() is None
    sh(repo, "rm .gitignore")
    monkeypatch.setattr(taking, "MAX_UNTRACKED_BYTES", 1)
    with pytest.raises(UserError, match="neither tracks nor ignores"):
        await Checkpoints(Direct(repo)).take()
    monkeypatch.setattr(taking, "MAX_FILES", 2)
    with pytest.raises(UserError, match="more than 2 files"):
        await Checkpoints(Direct(repo)).take()
    assert len(list(repo.glob(".git/gateway-checkpoints/*/generations/*"))) == 1
    with pytest.raises(UserError, match="line break"):
        await Checkpoints(Direct(repo.rename(tmp_path / "two\nlines"))).take()
    with pytest.raises(UserError, match="no longer exists"):
        await Checkpoints(Direct(repo)).take()


async def test_no_hook_or_filter_runs(repo):
    await Checkpoints(Direct(repo)).take()
    taken = await turn(
        repo,
        r"""
        printf '#!/bin/sh\ntouch %s/ran; cat' "$PWD/.." > ../spy; chmod +x ../spy
        for dir in .git .git/gateway-checkpoints/*; do
            mkdir -p $dir/hooks $dir/info; cp ../spy $dir/hooks/post-index-change
            echo '* filter=spy' | tee .gitattributes > $dir/info/attributes
            for key in core.fsmonitor filter.spy.clean filter.spy.smudge; do
                git config -f $dir/config $key "$PWD/../spy"
            done
        done
        echo changed > a
        """,
    )
    assert (await undo(*taken))["a"] == "restored"
    assert not (repo.parent / "ran").exists()


# Over time


async def test_after_the_users_gc_nothing_wrong_is_restored(repo):
    sh(repo, "echo amended-away | tee a > c; git add .; git commit -qm second; touch new")
    checkpoints, before, after = await turn(repo, "echo new > a; echo new > b")
    sh(repo, "git reset -q HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert await undo(checkpoints, before, after) == {"a": "expired", "b": "restored"}
    # What only the repository had is read again, so later turns lose nothing.
    assert await undo(*await turn(repo, "rm c")) == {"c": "restored"}
    assert sh(repo, "cat a b c") == "new\ntwo\namended-away\n"


async def test_a_damaged_object_is_not_restored(repo):
    sh(repo, "echo mine > a")
    checkpoints, before, after = await turn(repo, "echo other > a")
    mine, other = (
        next(repo.glob(f".git/gateway-checkpoints/*/generations/*/*/{blob[2:]}"))
        for blob in sh(
            repo, "for x in mine other; do echo $x | git hash-object --stdin; done"
        ).split()
    )
    mine.unlink()
    shutil.copy(other, mine)
    assert [file.status for file in await checkpoints.restore(before, after)] == ["expired"]


async def test_a_checkpoint_that_was_killed_blocks_no_other(repo, monkeypatch):
    checkpoints, before, _ = await turn(repo, "true")
    sh(repo, "chmod 600 a; echo new > b")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(taking._Checkpoint, "_note_modes", lambda *_: 1 / 0)
        await checkpoints.take()
    sh(repo, "cd .git/gateway-checkpoints/*; touch index.lock")
    changes = await checkpoints.changes(before, await checkpoints.take())
    assert [change.path for change in changes] == ["a", "b"]
    for damage in ("echo damaged > index", "rm index; touch ../../../a"):
        sh(repo, f"cd .git/gateway-checkpoints/*; {damage}")
        assert await checkpoints.changes(before, await checkpoints.take()) == changes


async def test_an_undo_that_was_cut_short_can_be_finished(repo, monkeypatch):
    old = files(repo)
    checkpoints, before, after = await turn(repo, "echo new | tee a b > c")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(restoring.os, "fsync", lambda _: 1 / 0)
        await checkpoints.restore(before, after)
    (repo / ".gateway-undo.tmp").write_text("on")
    assert await undo(checkpoints, before, after) == {"a": "restored", "b": "restored", "c": "same"}
    assert files(repo) == old


async def test_the_store_is_bounded_in_size_and_age(repo, monkeypatch):
    monkeypatch.setattr(taking, "GENERATION_BYTES", 10_000)
    monkeypatch.setattr(taking, "MAX_STORE_BYTES", 400_000)
    sh(repo, "echo untracked > kept")
    turns = [await turn(repo, "head -c 100000 /dev/urandom > noise") for _ in range(5)]
    checkpoints = turns[0][0]
    with pytest.raises(UserError, match="no longer kept"):
        await checkpoints.changes(*turns[0][1:])
    assert await checkpoints.changes(*turns[-1][1:])
    last = await turn(repo, "rm kept")
    assert await undo(*last) == {"kept": "restored"}

    next_week = time.time() + taking.MAX_AGE + 60
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next_week)
        await checkpoints.prune()
    assert not list(repo.glob(".git/gateway-checkpoints/*/generations/*"))
    with pytest.raises(UserError, match="no longer kept"):
        await undo(*last)
    assert await undo(*await turn(repo, "rm kept")) == {"kept": "restored"}
