"""Work lands in the project that it was meant for."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from gateway.testing import Say
from tests.support.repositories import commit, git, repository
from tests.support.scripts import bash, exchange, told, transcript

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)
only_discord = pytest.mark.parametrize("platform", ["discord"], indirect=True)


async def folder_of(gateway, **wanted):
    session = await gateway.session(**wanted)
    return Path((await gateway.call("sessions.get", session=session["id"]))["workspace"])


async def make_schedules_due(gateway):
    await gateway.kill()
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = next_at - 3600")
    await gateway.start()


def add_blog(gateway):
    (blog := gateway.root / "blog").mkdir()
    gateway.agent["projects"] = {"shop": str(gateway.workspace), "blog": str(blog)}
    return blog


@only_discord
async def test_a_reply_goes_to_the_session_that_answered(gateway, model, platform, chat):
    add_blog(gateway)
    gate = asyncio.Event()
    model.script("cue-fix", Say("shop-is-fixed", gate=gate))
    model.script("cue-commit", Say("committed"))
    model.script("cue-edited", Say("edit-answer"))
    await gateway.start()
    first = chat.say("cue-fix")
    await model.wait_for("cue-fix")
    shop = (await gateway.session(title="cue-fix"))["id"]
    await told(chat, "/project blog", "New session in")
    gate.set()
    answer = await chat.sees("shop-is-fixed")
    assert "shop · cue-fix" in answer.text

    await gateway.session(id=shop, state="idle")
    await told(chat, "/stop", "No turn", reply_to=answer)  # It is idle, so the chat stays.
    await told(chat, f"/archive {shop}", "Archived shop")
    assert not chat.shown("Now in")
    await told(chat, "cue-commit", "committed", reply_to=answer)
    assert '"shop-is-fixed"' in transcript(model.calls_for("cue-commit")[0])
    notice = await chat.offered("Back to blog", about="Now in")
    assert notice.silent and "shop · cue-fix" in notice.text
    assert (await gateway.session(current=True))["id"] == shop
    await told(chat, "/search committed", "1. shop")
    await told(chat, "/sessions", "1. shop")

    await chat.press(notice, "Back to blog")
    await chat.sees("Now in blog")
    await told(chat, "/rename The fix", "Renamed", reply_to=answer)
    assert (await gateway.session(current=True, title="The fix", project="shop"))["id"] == shop

    await told(chat, "/project blog", "New session in")
    platform.api.user_edits(platform.details(chat, first), "cue-edited")
    await chat.sees("edit-answer")
    assert '"shop-is-fixed"' in transcript(model.calls_for("cue-edited")[0])
    await gateway.session(id=shop, state="idle")

    await gateway.call("sessions.delete", session=shop)
    await told(chat, "cue-lost", "its session has been deleted", reply_to=answer)
    assert not model.calls_for("cue-lost")


@only_discord
async def test_a_reply_to_a_progress_message_goes_to_its_session(gateway, model, platform, chat):
    add_blog(gateway)
    gate = asyncio.Event()
    model.script("cue-fix", Say("shop-is-fixed", gate=gate))
    await gateway.start()
    chat.say("cue-fix")
    progress = await chat.offered("Stop")
    await told(chat, "/project blog", "New session in")
    assert str(gateway.workspace) in (await told(chat, "/sh pwd", "Exit", reply_to=progress)).text

    await told(chat, "/project blog", "New session in")
    chat.say("/stop", reply_to=progress)
    await gateway.session(title="cue-fix", state="idle")


@only_discord
async def test_a_reply_to_a_commands_output_goes_to_the_session_that_it_is_about(
    gateway, model, platform, chat
):
    blog = add_blog(gateway)
    repository(gateway.workspace)
    gateway.agent["allowed_tools"] = ["Bash"]
    model.script("cue-fix", bash("echo fixed >> app.py"), Say("shop-is-fixed"))
    await gateway.start()
    chat.say("cue-fix")
    receipt = await chat.offered("Diff")
    of_shop = [await told(chat, "/sh pwd", "Exit code"), await told(chat, "/status", "State:")]
    in_blog = await told(chat, "/project blog", "New session in")
    for button, words in (("Diff", "+fixed"), ("Steps", "echo fixed"), ("Undo", "app.py")):
        seen = len(chat.messages)
        await chat.press(receipt, button)
        [output] = await chat.until(lambda n=seen: chat.messages[n:], button)
        assert words in output.text and "shop · cue-fix" in output.text
        of_shop.append(output)
    for output in of_shop:
        for replied, folder in ((output, gateway.workspace), (in_blog, blog)):
            assert str(folder) in (await told(chat, "/sh pwd", "Exit code", reply_to=replied)).text


@only_telegram
async def test_a_reply_gives_no_more_than_resuming_would(gateway, model, platform, chat):
    gateway.config["agents"]["bold"] = gateway.agent | {"allowed_tools": ["Bash"]}
    platform.settings["agent"] = "main"
    admin, guest = platform.group(), platform.group(1)
    model.script("cue-bold", Say("bold-answer"))
    await gateway.start()
    await told(admin, "/agent bold", "New session")
    answer = await told(admin, "cue-bold", "bold-answer")
    bold = await gateway.session(title="cue-bold", state="idle")
    await told(admin, "/agent main", "New session")
    await told(guest, "cue-guest", "only an admin may choose it", reply_to=answer)
    await told(chat, f"/resume {bold['id']}", "Now in")
    await told(admin, "cue-guest", "has moved to another chat", reply_to=answer)
    assert not model.calls_for("cue-guest")


@only_telegram
async def test_a_schedule_keeps_its_project(gateway, model, platform, chat):
    blog = add_blog(gateway)
    model.script("cue-later", Say("later-answer"))
    await gateway.start()
    await told(chat, "/project blog", "New session in")
    await told(chat, "/schedule in 1h cue-later", ", in blog: cue-later")
    await told(chat, "/archive", "Archived")
    await told(chat, "/project shop", "New session in")
    here = await gateway.session(current=True)
    await make_schedules_due(gateway)
    assert "blog · cue-later" in (await chat.sees("later-answer")).text
    assert str(blog) in json.dumps(model.calls_for("cue-later")[0].body)
    assert (await gateway.session(current=True))["id"] == here["id"]


@only_discord
async def test_each_thread_has_a_worktree_that_can_be_removed(gateway, model, platform):
    repository(gateway.workspace)
    platform.settings["threads"] = True
    channel, guest, gate = platform.group(), platform.group(1), asyncio.Event()
    model.script("cue-one", Say("one-is-done", gate=gate))
    await gateway.start()
    await told(channel, "/project @0123456789", "on the new branch")
    parent = await folder_of(gateway, chat=channel.id)
    base = commit(parent, "base.py")
    (parent / "dirty.py").touch()
    channel.say("cue-one")
    await model.wait_for("cue-one")
    thread = await folder_of(gateway, title="cue-one")
    assert git(thread, "rev-parse", "HEAD") == base and not (thread / "dirty.py").exists()

    listing = await told(channel, "/worktrees", "cue-one · working")
    assert "current · 1 changed file, 1 unmerged commit" in listing.text
    await channel.press(listing, "🗑 1", expect="at work")
    await guest.press(listing, "🗑 2", expect="Only an admin")
    running = await told(channel, "/sh sleep 600", "Still running")
    await channel.press(listing, "🗑 2", expect="/sh")
    await channel.press(running, "Stop")
    await channel.sees("Stopped after")
    await channel.press(listing, "🗑 2")
    question = await channel.offered("Remove, and lose the changes", about="dirty.py")
    (parent / "later.py").touch()
    await channel.press(question, "Remove, and lose the changes")
    question = await channel.offered("Remove, and lose the changes", about="later.py")
    await channel.press(question, "Remove, and lose the changes")
    await channel.sees("New session in the main folder")
    assert not parent.exists() and git(gateway.workspace, "rev-parse", "heads/0123456789") == base

    gate.set()
    idle = await gateway.session(title="cue-one", state="idle")
    await channel.press(listing, "🗑 1")
    await channel.press(await channel.offered("Remove", about="gateway/discord"), "Remove")
    await channel.sees("Its commits stay on `gateway/discord")
    assert not thread.exists() and not psutil.pid_exists(idle["pid"])
    in_thread = platform.group(thread=idle["chat"])
    await told(in_thread, "more", "its worktree of work is not there", mention=False)


@only_telegram
async def test_an_admin_confirms_a_found_project_and_its_topic_then_listens(
    gateway, model, platform, chat
):
    platform.api.add_chat(platform.api.group()).forum = True
    admin, guest = platform.group(thread=11), platform.group(1, thread=11)
    code = gateway.root / "code"
    game = repository(code / "a-game-with-a-name-that-is-too-long-for-any-button-to-hold")
    for number in range(20):
        (code / f"tool-{number}/.git").mkdir(parents=True)
    gateway.agent["projects"] = {"old": str(code / "tool-0")}
    await gateway.start()
    await exchange(model, chat)
    pid = (await gateway.session(state="idle"))["pid"]
    await told(chat, "/project old", "New session in")
    gateway.agent |= {"project_roots": [str(code)], "projects": {}}
    gateway.save()
    await gateway.call("reload")
    assert await gateway.session(pid=pid, restart_pending=False)
    await told(chat, "hello", "tool-0 needs an admin to confirm it")
    assert len((await told(chat, "/project", "and 10 more")).buttons) == 12

    which = await told(guest, "/project Game @level-2", "Which project?")
    await guest.press(which, next(iter(which.buttons)))
    question = await guest.offered("Confirm and open", about="hooks")
    await guest.press(question, "Confirm and open", expect="Only an admin")
    guest.say("cue-chatter", mention=False)
    await admin.press(question, "Confirm and open")
    await admin.sees("on the new branch level-2")
    model.script("cue-start", Say("started-on-it"))
    await told(guest, "cue-start", "started-on-it", mention=False)
    assert not model.calls_for("cue-chatter")

    await gateway.kill()
    other = platform.group(1, thread=12)
    other.say(f"/project {game.name}")
    other.say("cue-start", mention=False)
    await gateway.start()
    await other.sees("started-on-it")
    assert await folder_of(gateway, chat=other.id, current=True) == game


@only_telegram
async def test_unused_worktrees_go_together_and_their_schedule_carries_on(
    gateway, model, platform, chat
):
    repository(gateway.workspace)
    model.script("cue-later", Say("later-answer"))
    await gateway.start()
    folders = []
    for _ in range(4):
        await told(chat, "/project worktree new", "New session in")
        folders.append(await folder_of(gateway, current=True))
    dirty, serving, *unused = folders
    (dirty / "draft.py").touch()
    await gateway.call(
        "services.start", name="web", program="sleep", args=["600"], workspace=str(serving)
    )
    await told(chat, "/schedule in 1h cue-later", "Scheduled")
    await told(chat, "/project default", "New session in")
    await gateway.kill()
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        db.execute("UPDATE session_states SET used_at = used_at - 7200")

    await gateway.start()
    await chat.press(await told(chat, "/worktrees", "1 changed file"), "Remove the unused")
    await chat.press(await chat.offered("Remove", about="these 3"), "Remove")
    await chat.sees("The service web runs in that worktree")
    assert [folder for folder in folders if not folder.exists()] == unused

    await make_schedules_due(gateway)
    await chat.sees("later-answer")
    assert chat.shown("its worktree has been removed")
    assert await folder_of(gateway, state="idle") == gateway.workspace
