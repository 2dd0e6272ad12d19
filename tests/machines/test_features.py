"""The chat's features, for a session on another machine."""

import os
from contextlib import aclosing
from pathlib import Path

import pytest

from gateway.api import TurnRecord
from gateway.store import sessions, turns
from gateway.store.database import Database
from gateway.testing import Say, Tool, claude_binary
from tests.cli.helpers import script
from tests.login.stand_in import CODE
from tests.login.test_login import STAND_IN, expired
from tests.support.repositories import git, repository
from tests.support.scripts import BackgroundTask, exchange, told, transcript

MEGABYTE = 2**20


async def test_files_reviews_and_projects_are_the_machines(gateway, model, chat, machines):
    build = await machines.add("build", "ssh")
    repository(build.files)
    gateway.agent |= {"machine": "build", "workspace": str(build.workspace)}
    await gateway.start()

    # An approval shows the file that is there, and its rule holds only there.
    app = str(build.workspace / "app.py")
    write = Tool("Write", {"file_path": app, "content": "new\n"})
    model.script("cue-edit", Tool("Read", {"file_path": app}), write, Say("edited"))
    chat.say("cue-edit")
    card = await chat.offered("Always allow")
    assert "-text" in card.text and "+new" in card.text
    await chat.press(card, "Always allow")
    receipt = await chat.offered("Undo")
    assert [r["project"] for r in await gateway.call("rules.list")] == [f"build:{build.workspace}"]
    await told(chat, "/rules", "Always allowed for")
    await told(chat, "/diff", "+new")
    await chat.press(receipt, "Undo")
    await chat.press(await chat.offered("Restore"), "Restore")
    await chat.offered("Redo")
    assert (build.files / "app.py").read_text() == "text\n"

    # The largest files pass both ways.
    received, sent = os.urandom(20 * MEGABYTE), os.urandom(10 * MEGABYTE)
    (build.files / "big.bin").write_bytes(sent)
    model.script("cue-big", Tool("mcp__gateway__reply", {"files": ["big.bin"]}), Say("exchanged"))
    chat.send_file("upload.bin", received, caption="cue-big")
    await chat.sees("exchanged")
    [upload] = build.root.glob("*/attachments/*/*/upload.bin")
    assert upload.read_bytes() == received
    (build.files / "big.bin").unlink()
    await told(chat, "/file gone.bin", "There is no file")
    chat.say("/file app.py")
    await chat.until(lambda: ("app.py", b"text\n") in [m.file for m in chat.messages], "the file")
    assert [m.file[1] == sent for m in chat.messages if m.file and m.file[0] == "big.bin"] == [True]

    task = BackgroundTask(model)
    await task.start(chat)
    task.gate.set()
    await chat.sees(task.report)
    first = (await gateway.session(state="idle"))["id"]
    report = (await told(chat, "/report", "covers only the machine build")).text
    assert str(build.workspace) in report

    await told(chat, "/fork", "You are now in")
    assert "cue-big" in transcript(await exchange(model, chat))
    await told(chat, f"/delete {first} yes", "Deleted")
    assert not upload.parent.parent.exists()
    await chat.press(await told(chat, "/resume", "Begun at the terminal"), "2")
    await chat.sees("Continuing")

    # A schedule stays in its worktree, though the chat moves on.
    await told(chat, "/project worktree", "in a new worktree")
    [worktree] = build.root.glob("*/worktrees/*/*/")
    assert str(worktree) in git(build.files, "worktree", "list")
    model.script("cue-later", Say("on-time"))
    await told(chat, "/schedule in 1s cue-later", "on build")
    await told(chat, "/project default", "New session")
    await chat.sees("on-time")
    await gateway.session(state="idle", workspace=str(worktree), machine="build")
    await chat.press(await told(chat, "/worktrees", "clean"), "🗑 1")
    await chat.press(await chat.offered("Remove"), "Remove")
    await chat.sees("Removed")
    assert not worktree.exists()


async def test_the_login_and_own_files_are_the_machines_and_errors_name_it(
    gateway, model, chat, machines
):
    # Only the machine has this claude-agent-sdk, whose program has no key until it is signed in.
    build = await machines.add("build", "nats", start=False, wait="1h")
    sdk = build.real(build.mount / "site/claude_agent_sdk")
    (sdk / "_bundled").mkdir(parents=True)
    (sdk / "__init__.py").touch()
    wrapper = f"""
        [ "$*" = "auth login" ] && exec {" ".join(STAND_IN)}
        [ -e ~/signed-in ] && export ANTHROPIC_API_KEY={build.env.pop("ANTHROPIC_API_KEY")}
        exec {claude_binary()} "$@"
    """
    script(sdk / "_bundled/claude", wrapper)
    build.env["PYTHONPATH"] = str(build.mount / "site")
    build.ticket = build.ticket.rename(build.home / "notes.txt")
    await build.start()
    del gateway.agent["command"]
    gateway.agent |= {"machine": "build", "workspace": "~"}
    await machines.add("spare", "ssh", start=False, labels=["pool"])
    gateway.config["agents"]["pooled"] = {"backend": "claude", "machine": "pool", "workspace": "~"}
    gateway.config["channels"]["test"]["agent"] = "main"
    await gateway.start()

    await told(chat, "hello", "renew it with /login")
    assert await expired(gateway) == ["main@build"]
    await told(chat, "/login", "Sign in main@build")
    await told(chat, CODE, "is signed in")
    assert (build.home / "signed-in").exists() and not await expired(gateway)

    await told(chat, "/file notes.txt", "gateway's own files")
    model.script("cue-send", Tool("mcp__gateway__reply", {"files": ["notes.txt"]}), Say("tried"))
    await told(chat, "cue-send", "tried")
    assert "gateway's own files" in model.calls_for("cue-send")[-1].tool_results[0]
    assert not any(message.file for message in chat.messages)
    await gateway.session(state="idle")

    await build.stop()
    commands = "/file x", "/diff", "/undo", "/project", "/worktrees", "/resume", "/login", "/report"
    session = await gateway.session(state="unreachable")
    for command in commands:
        await told(chat, command, "the machine build is out of reach")
    await told(chat, f"/delete {session['id']} yes", "the machine build is out of reach")
    await told(chat, "/agent pooled", "pooled")
    for command in (command for command in commands if command != "/login"):
        await told(chat, command, "has no machine yet")
    await told(chat, "/login pooled", "the machine spare is out of reach")
    assert "Traceback" not in gateway.log


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_a_thread_gets_a_worktree_on_the_machine(gateway, model, platform, build):
    repository(build.files)
    platform.settings["threads"] = True
    channel = platform.group()
    await gateway.start()
    await told(channel, "/project worktree", "on the new branch")
    model.script("cue-thread", Say("in-a-thread"))
    channel.say("cue-thread")
    await model.wait_for("cue-thread")
    thread = await gateway.session(title="cue-thread", machine="build")
    worktrees = list(build.root.glob("*/worktrees/*/*/"))
    assert len(worktrees) == 2 and Path(thread["workspace"]) in worktrees


async def test_a_turn_at_the_same_path_on_another_machine_does_not_overlap(tmp_path):
    async with aclosing(Database(tmp_path / "gateway.db")) as db:
        for name, machine in {"own": None, "other": "other", "b": "build", "a": "build"}.items():
            record = sessions.SessionRecord(
                id=name, channel="t", chat=name, agent="main", machine=machine
            )
            turn = TurnRecord(id=1, session=name, workspace=Path("/work"), started_at=1)
            await db.write(sessions.save, record)
            await db.write(turns.save, turn)
        assert [other.session for other in await db.read(turns.during, turn)] == ["b"]
