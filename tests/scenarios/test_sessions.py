import asyncio
import subprocess

import pytest

from gateway.testing import Say
from tests.support.rooms import Errand, exchange, transcript


async def test_new_fork_and_resume_keep_conversations_apart(gateway, model, room):
    await gateway.start()
    await exchange(model, room, "marmalade")
    room.say("/rename Breakfast")
    room.say("/pin")
    room.say("/fork Brunch")
    assert "marmalade" in transcript(await exchange(model, room, "pancakes"))
    room.say("/new")
    assert "marmalade" not in transcript(await exchange(model, room))

    await gateway.stop()
    await gateway.start()
    room.say("/sessions")
    listing = await room.offered("3", about="Brunch")
    assert listing.text.index("Breakfast") < listing.text.index("Brunch")
    await room.press(listing, "1")
    await room.sees("Now in")
    resumed = transcript(await exchange(model, room))
    assert "marmalade" in resumed and "pancakes" not in resumed
    fork, parent = await gateway.session(title="Breakfast"), (await gateway.call("sessions.list"))
    brunch = next(session["id"] for session in parent if session["title"] == "Brunch")
    assert (await gateway.call("sessions.get", session=brunch))["parent"] == fork["id"]


async def test_a_session_left_behind_reports_labelled_and_is_marked_unread(gateway, model, room):
    await gateway.start()
    await (errand := Errand(model)).send_off(room)
    room.say("/rename Audit")
    room.say("/new")
    await room.sees("New session")
    errand.gate.set()
    assert "Audit" in (await room.sees(errand.report)).text

    room.say("/sessions")
    await room.press(await room.offered("1", about="unread answer"), "1")
    await gateway.session(title="Audit", current=True, unread=None)


async def test_archiving_keeps_and_deleting_removes(gateway, model, room):
    await gateway.start()
    await exchange(model, room, "marmalade")
    session = (await gateway.session(state="idle"))["id"]
    room.say("/pin")
    room.say("/archive")
    await room.sees("Archived")
    (archived,) = await gateway.call("sessions.list", archived=True)
    assert not archived["pinned"] and await gateway.call("sessions.search", query="marmalade")

    room.say(f"/delete {session}")
    card = await room.offered("Delete it")
    await room.press(card, "Delete it")
    await room.sees("Deleted")
    await room.is_answered(await room.press(card, "Delete it"), "no such session")
    assert await gateway.call("sessions.search", query="marmalade") == []
    journal = [e for e in await gateway.call("sessions.journal") if e["session"] == session]
    assert [(e["action"], e["outcome"]) for e in journal] == [
        ("create", "done"),
        ("archive", "done"),
        ("delete", "done"),
    ]


async def test_a_conversation_begun_at_the_terminal_is_resumed_once(gateway, model, room):
    command = [*gateway.agent["command"], "-p", "begun with marmalade"]
    options = {"cwd": gateway.workspace, "env": gateway.env, "stdin": subprocess.DEVNULL}
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True, **options)
    await gateway.start()
    room.say("/resume")
    listing = await room.offered("1", about="Begun at the terminal")
    await room.press(listing, "1")
    await room.sees("Continuing")
    assert "marmalade" in transcript(await exchange(model, room))

    adopted = (await gateway.session(state="idle"))["id"]
    room.say("/new")
    await room.sees("New session")
    await room.press(listing, "1")
    await room.sees("Now in")
    await gateway.session(id=adopted, current=True)


async def test_agents_are_switched_and_a_shared_checkout_is_pointed_out(
    gateway, model, platform, room
):
    gate, other = asyncio.Event(), platform.dm(1)
    gateway.config["agents"]["pirate"] = gateway.agent | {"instructions": "Speak like a pirate."}
    platform.settings["agent"] = "main"
    model.script("cue-slow", Say("slow-answer", gate=gate))
    await gateway.start()
    other.say("cue-slow")
    await model.wait_for("cue-slow")

    room.say("/agent")
    await room.press(await room.offered("pirate"), "pirate")
    await room.sees("New session with")
    assert "like a pirate" in str((await exchange(model, room)).body["system"])
    assert room.shown("same folder")


@pytest.mark.parametrize("platform", ["discord"], indirect=True)
async def test_a_new_thread_starts_with_its_channels_choices(gateway, model, platform):
    platform.settings["threads"] = True
    group = platform.group()
    await gateway.start()
    group.say("/model haiku")
    await group.sees("haiku")
    assert "haiku" in (await exchange(model, group)).body["model"]
    assert (await gateway.session(state="idle"))["chat"] != str(group.id)
