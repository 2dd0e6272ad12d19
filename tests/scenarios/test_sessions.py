import asyncio
import subprocess

import pytest

from gateway.testing import Say
from tests.support.scripts import BackgroundTask, exchange, transcript


async def test_new_fork_and_resume_keep_conversations_apart(gateway, model, chat):
    await gateway.start()
    await exchange(model, chat, "marmalade")
    chat.say("/rename Breakfast")
    chat.say("/pin")
    chat.say("/fork Brunch")
    assert "marmalade" in transcript(await exchange(model, chat, "pancakes"))
    chat.say("/new")
    assert "marmalade" not in transcript(await exchange(model, chat))

    await gateway.stop()
    await gateway.start()
    chat.say("/sessions")
    listing = await chat.offered("3", about="Brunch")
    assert listing.text.index("Breakfast") < listing.text.index("Brunch")
    await chat.press(listing, "1")
    await chat.sees("Now in")
    resumed = transcript(await exchange(model, chat))
    assert "marmalade" in resumed and "pancakes" not in resumed
    fork, parent = await gateway.session(title="Breakfast"), (await gateway.call("sessions.list"))
    brunch = next(session["id"] for session in parent if session["title"] == "Brunch")
    assert (await gateway.call("sessions.get", session=brunch))["parent"] == fork["id"]


async def test_a_session_left_behind_reports_labelled_and_is_marked_unread(gateway, model, chat):
    await gateway.start()
    await (task := BackgroundTask(model)).start(chat)
    chat.say("/rename Audit")
    chat.say("/new")
    await chat.sees("New session")
    task.gate.set()
    assert "Audit" in (await chat.sees(task.report)).text

    chat.say("/sessions")
    await chat.press(await chat.offered("1", about="unread answer"), "1")
    await gateway.session(title="Audit", current=True, unread=None)


async def test_archiving_keeps_and_deleting_removes(gateway, model, chat):
    await gateway.start()
    await exchange(model, chat, "marmalade")
    session = (await gateway.session(state="idle"))["id"]
    chat.say("/pin")
    chat.say("/archive")
    await chat.sees("Archived")
    (archived,) = await gateway.call("sessions.list", archived=True)
    assert not archived["pinned"] and await gateway.call("sessions.search", query="marmalade")

    chat.say(f"/delete {session}")
    card = await chat.offered("Delete it")
    await chat.press(card, "Delete it")
    await chat.sees("Deleted")
    await chat.press(card, "Delete it", expect="no such session")
    assert await gateway.call("sessions.search", query="marmalade") == []
    journal = [e for e in await gateway.call("sessions.journal") if e["session"] == session]
    assert [(e["action"], e["outcome"]) for e in journal] == [
        ("create", "done"),
        ("archive", "done"),
        ("delete", "done"),
    ]


async def test_a_conversation_begun_at_the_terminal_is_resumed_once(gateway, model, chat):
    command = [*gateway.agent["command"], "-p", "begun with marmalade"]
    options = {"cwd": gateway.workspace, "env": gateway.env, "stdin": subprocess.DEVNULL}
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True, **options)
    await gateway.start()
    chat.say("/resume")
    listing = await chat.offered("1", about="Begun at the terminal")
    await chat.press(listing, "1")
    await chat.sees("Continuing")
    assert "marmalade" in transcript(await exchange(model, chat))

    adopted = (await gateway.session(state="idle"))["id"]
    chat.say("/new")
    await chat.sees("New session")
    await chat.press(listing, "1")
    await chat.sees("Now in")
    await gateway.session(id=adopted, current=True)


async def test_agents_are_switched_and_a_shared_checkout_is_pointed_out(
    gateway, model, platform, chat
):
    gate, other = asyncio.Event(), platform.dm(1)
    gateway.config["agents"]["pirate"] = gateway.agent | {"instructions": "Speak like a pirate."}
    platform.settings["agent"] = "main"
    model.script("cue-slow", Say("slow-answer", gate=gate))
    await gateway.start()
    other.say("cue-slow")
    await model.wait_for("cue-slow")

    chat.say("/agent")
    await chat.press(await chat.offered("pirate"), "pirate")
    await chat.sees("New session with")
    assert "like a pirate" in str((await exchange(model, chat)).body["system"])
    assert chat.shown("same folder")


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_a_new_thread_starts_with_its_channels_choices(gateway, model, platform):
    platform.settings["threads"] = True
    group = platform.group()
    await gateway.start()
    group.say("/model haiku")
    await group.sees("haiku")
    assert "haiku" in (await exchange(model, group)).body["model"]
    assert (await gateway.session(state="idle"))["chat"] != group.id
