"""Checkpoints beside a real agent, when git is slow and when the gateway dies."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from gateway.testing import Say, Tool, eventually
from tests.support.faults import locked_database
from tests.support.repositories import git
from tests.support.scripts import bash, exchange


@pytest.fixture(autouse=True)
def repository(gateway):
    git(gateway.workspace, "init")
    gateway.agent["permissions"] = "accept-edits"
    (gateway.workspace / "old").write_text("old\n")


@pytest.fixture
def git_is_held(gateway):
    """A file. While it exists, git waits before it takes any checkpoint."""
    return hold_git(gateway, '[ "$GIT_WORK_TREE" ]')


def hold_git(gateway, when):
    held, shim = gateway.root / "held", gateway.root / "bin" / "git"
    shim.parent.mkdir()
    shim.write_text(
        f"#!/bin/sh\nwhile [ -e {held} ] && {when}; do sleep 0.05; done\n"
        f'exec {shutil.which("git")} "$@"\n'
    )
    shim.chmod(0o755)
    gateway.env["PATH"] = f"{shim.parent}:{gateway.env['PATH']}"
    held.touch()
    return held


async def test_only_a_tool_call_waits_for_a_checkpoint(gateway, model, chat, git_is_held):
    finish, large = asyncio.Event(), {"file_path": str(gateway.workspace / "new")}
    write = Tool("Write", large | {"content": "line\n" * 50_000})
    model.script("cue-edit", write, bash("rm old"), Say("edited", gate=finish))
    await gateway.start()
    await exchange(model, chat)

    chat.say("cue-edit")
    progress = await chat.offered("Stop", about="Write")
    assert not (gateway.workspace / "new").exists()
    git_is_held.unlink()
    await model.wait_for("cue-edit", 3)
    git_is_held.touch()
    finish.set()
    await chat.sees("edited")
    assert await chat.offered("Steps") is progress and "file" not in progress.text
    git_is_held.unlink()
    assert await chat.offered("Undo", about="2 files +50000 \N{MINUS SIGN}1") is progress
    assert len(chat.messages) == 3


async def test_an_undo_spares_what_was_written_while_the_gateway_was_away(gateway, model, chat):
    away = asyncio.Event()
    model.script("cue-edit", bash("rm old && touch new both", gate=away), Say("edited"))
    await gateway.start()
    chat.say("cue-edit")
    progress = await chat.offered("Stop")
    await eventually(lambda: _progress_is_stored(gateway), "the gateway to know its message's id")
    await eventually(lambda: _checkpoint_is_taken(gateway), "the checkpoint")
    await gateway.kill()
    away.set()
    spools = gateway.state_dir / "host" / "launches"
    await eventually(
        lambda: any(
            b'"idle"' in file.read_bytes().partition(b"edited")[2]
            for file in spools.glob("*/*.out")
        ),
        "the turn to end",
    )
    await eventually(lambda: _write_later(gateway.workspace / "both", spools), "the clock to move")

    await gateway.start()
    assert await chat.offered("Undo") is progress
    await chat.press(progress, "Undo")
    await chat.press(await chat.offered("Restore", about="changed since"), "Restore")
    await chat.offered("Redo")
    files = {file.name: file.read_text() for file in gateway.workspace.glob("[!.]*")}
    assert files == {"old": "old\n", "both": "mine"}


async def test_a_checkpoint_that_cannot_be_stored_is_not_taken_again(
    gateway, model, chat, git_is_held
):
    stored = asyncio.Event()
    model.script("cue-edit", bash("touch new", gate=stored), Say("edited"))
    await gateway.start()
    chat.say("cue-edit")
    await chat.offered("Stop")
    await model.wait_for("cue-edit")
    with locked_database(gateway):
        git_is_held.unlink()
        await eventually(lambda: "database is locked" in gateway.log, "the store to fail")
        (gateway.workspace / "old").unlink()  # As the agent would, once its wait is over.
    stored.set()
    assert "2 files" in (await chat.offered("Undo")).text


async def test_a_slow_diff_holds_nothing_up_and_is_answered_once_after_a_crash(
    gateway, model, chat
):
    held = hold_git(gateway, '[ "$GIT_INDEX_FILE" ]')
    model.script("cue-think", Say("never", gate=asyncio.Event()))
    await gateway.start()
    chat.say("/diff")
    chat.say("cue-think")
    await model.wait_for("cue-think")
    chat.say("/stop")
    await chat.sees("Stopped")
    await gateway.kill()
    await gateway.start()
    await exchange(model, chat)
    held.unlink()
    await chat.sees("+old")
    await exchange(model, chat)
    assert len(chat.shown("+old")) == 1


async def test_checkpoints_are_tried_only_in_a_repository_or_below_one(gateway, model, chat):
    (inner := gateway.workspace / "inner").mkdir()
    (plain := gateway.root / "plain").mkdir()
    gateway.agent |= {"workspace": str(plain), "projects": {"inner": str(inner)}}
    model.script("cue-touch", bash("touch new"), Say("touched"))
    await gateway.start()
    chat.say("cue-touch")
    await chat.offered("Steps")
    assert not list(gateway.state_dir.glob("attachments/*/.checkpoint"))
    chat.say("/project inner")
    chat.say("cue-touch")
    await chat.offered("Undo", about="inner")


def _progress_is_stored(gateway):
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db:
        return db.execute("SELECT 1 FROM progress_messages").fetchone()


def _checkpoint_is_taken(gateway):
    return [
        gate for gate in gateway.state_dir.glob("attachments/*/.checkpoint") if not gate.read_text()
    ]


def _write_later(file, spools):
    file.write_text("mine")
    return file.stat().st_mtime > max(f.stat().st_mtime for f in spools.glob("*/*.out")) + 0.05
