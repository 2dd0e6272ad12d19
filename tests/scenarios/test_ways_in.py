"""No way into a session gives a person more than they could choose, and old work asks first."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.api import Address, Incoming, Press, Sender
from gateway.store import inbox, outbox
from gateway.testing import Say, Tool
from tests.support.scripts import agent_calls, told

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)
only_discord = pytest.mark.parametrize("platform", ["discord"], indirect=True)


def database(gateway):
    return closing(sqlite3.connect(gateway.state_dir / "gateway.db", isolation_level=None))


@only_telegram
async def test_a_guest_gets_neither_an_admins_mode_nor_their_agent(gateway, platform, chat):
    gateway.config["agents"]["bold"] = gateway.agent | {"permissions": "bypass"}
    platform.settings["agent"] = "main"
    admin, guest = platform.group(), platform.group(1)
    await gateway.start()
    await told(admin, "/mode bypass", "Permissions: bypass")
    loose = await gateway.session(chat=admin.id)
    await told(admin, "/agent bold", "New session with bold")
    bold = await gateway.session(agent="bold")
    await told(guest, "/project default", "only an admin may choose it")
    await told(guest, "/new", "The agent here is main: only an admin may choose bold")
    await told(guest, f"/resume {bold['id']}", "only an admin may choose it")
    await told(guest, f"/resume {loose['id']}", "only an admin may choose bypass")
    assert (await gateway.call("sessions.get", session=loose["id"]))["permissions"] == "ask"


@only_discord
async def test_a_thread_has_its_openers_rights(gateway, model, platform):
    platform.settings["threads"] = True
    admin, guest = platform.group(), platform.group(1)
    model.script("cue-thread", Say("in-thread"))
    await gateway.start()
    await told(admin, "/mode bypass", "Permissions:")
    guest.say("cue-thread")
    thread = await gateway.session(title="cue-thread")
    assert (await gateway.call("sessions.get", session=thread["id"]))["permissions"] == "ask"


@only_telegram
async def test_an_admin_demoted_while_the_gateway_was_down_keeps_nothing(gateway, platform, chat):
    gateway.config["agents"]["bold"] = gateway.agent | {"allowed_tools": ["Bash"]}
    platform.settings["agent"], other = "main", platform.dm(1)
    await gateway.start()
    await told(chat, "/agent bold", "New session with bold")
    await told(chat, "/mode bypass", "Permissions: bypass")
    await gateway.kill()
    platform.settings["admins"] = [other.user]
    await gateway.start()
    await told(chat, "/status", "permissions ask")
    await told(chat, "hello", "now served by the agent main")


@only_telegram
async def test_a_revoked_persons_service_wakes_no_agent(gateway, model, platform, chat):
    guest = platform.dm(1)
    gateway.agent["allowed_tools"] = ["mcp__gateway__service"]
    wait = "while [ ! -e done ]; do sleep 0.1; done"
    start = {"op": "start", "name": "nightly", "program": "sh", "args": ["-c", wait]}
    model.script("cue-start", Tool("mcp__gateway__service", start), Say("started-it"))
    await gateway.start()
    guest.say("cue-start")
    await guest.sees("started-it")
    platform.settings["allow_users"].remove(int(guest.user))
    gateway.save()
    await gateway.call("reload")
    calls = len(agent_calls(model))
    (gateway.workspace / "done").touch()
    await guest.sees("A prompt from services was not run")
    assert len(agent_calls(model)) == calls


@only_discord
async def test_a_schedule_stops_with_its_owners_role(gateway, model, platform):
    platform.settings["allow_roles"] = [42]
    kept, lost = platform.group(1), platform.group(2)
    for member in (kept, lost):
        platform.settings["allow_users"].remove(int(member.user))
        platform.api.roles[int(member.user)] = [42]
    model.script("cue-kept", Say("still-a-member"))
    await gateway.start()
    await told(lost, "/schedule in 1h cue-lost", "Scheduled")
    await told(kept, "/schedule in 1h cue-kept", "Scheduled")
    await gateway.kill()
    platform.api.roles[int(lost.user)] = []
    with database(gateway) as db:
        db.execute("UPDATE schedules SET next_at = planned_at")
    await gateway.start()
    await lost.sees("who is no longer allowed")
    await kept.sees("still-a-member")
    assert not model.calls_for("cue-lost")


@only_telegram
async def test_a_message_behind_a_long_turn_runs_unasked(gateway, model, platform, chat):
    model.script("cue-long", Say("over", gate=(gate := asyncio.Event())))
    model.script("cue-next", Say("next-answer"))
    await gateway.start()
    chat.say("cue-long")
    await model.wait_for("cue-long")
    await told(chat, "/queue cue-next", "Queued")
    gateway.config["limits"] = {"stale_after": 2}
    gateway.save()
    await gateway.call("reload")
    await asyncio.sleep(2)  # The age itself is what is tested.
    gate.set()
    await chat.sees("next-answer")


@only_telegram
async def test_after_a_restore_what_was_queued_asks_first(gateway, model, platform, chat):
    model.script("cue-long", Say("never", gate=asyncio.Event()))
    model.script("cue-held", Say("held-answer"))
    await gateway.start()
    chat.say("cue-long")
    await model.wait_for("cue-long")
    await told(chat, "/queue cue-held", "Queued")
    await told(chat, "/schedule in 1h cue-once", "Scheduled")
    await gateway.kill()
    at, sender = Address(platform.name, chat.id), Sender(chat.user, "admin")
    waiting = [
        Incoming(id="1", chat=chat.id, sender=sender, text="/tasks", sent_at=time.time()),
        Press(id="2", chat=chat.id, sender=sender, data="/mode bypass"),
        inbox.InjectedPrompt(text="cue-injected", author="a plugin"),
    ]
    with database(gateway) as db:
        db.execute("UPDATE schedules SET next_at = planned_at")
        for number, body in enumerate(waiting):
            inbox.add(db, f"waiting-{number}", at, body)
        outbox.add(db, "unsent", at, outbox.OutboxMessage("waiting-answer"), None)
    backup = str(gateway.root / "backup.tar.gz")
    assert (await gateway.cli("backup", backup)).code == 0
    assert (await gateway.cli("restore", "--force", backup)).code == 0

    await gateway.start()
    await chat.sees("waiting-answer")
    await chat.sees("Press it again")
    cards = [await chat.offered("Run it", about=text) for text in ("/tasks", "cue-held")]
    for text in ("cue-injected", "cue-once"):
        await chat.offered("Run it", about=text)
    assert len(agent_calls(model)) == 1 and "from a backup" in cards[0].text
    for card in cards:
        await chat.press(card, "Run it")
    await chat.sees("no background tasks")
    await chat.sees("held-answer")
