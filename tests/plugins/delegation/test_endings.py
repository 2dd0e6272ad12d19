"""When a parent is left, deleted or its person revoked, no child works on unseen."""

import asyncio

from gateway.testing import Say, eventually
from tests.support.delegation import Child, add_worker, start_unasked, wakes
from tests.support.faults import full_disk
from tests.support.scripts import exchange, told, transcript


async def at_work(gateway, model, chat, name):
    child = await Child(model, name).start(chat)
    await model.wait_for(child.cue)
    return await gateway.session(title=name)


async def no_child_runs(gateway):
    async def none():
        sessions = (await gateway.call("status"))["sessions"]
        return not any(session["child_of"] or session["background"] for session in sessions)

    await eventually(none, "every child to end")


async def test_new_and_delete(gateway, model, chat):
    add_worker(gateway, delegates=["worker"], allowed_tools=["mcp__gateway__delegate"])
    start_unasked(gateway)
    await gateway.start()

    below = Child(model, "below")
    await Child(model, "left", below.call).start(chat)
    await model.wait_for(below.cue)
    await told(chat, "/archive", "still at work")
    await told(chat, "/handoff worker", "Wait for the background work")
    chat.say("/new")
    await chat.sees("Stopped “worker: left”", silent=True)
    await no_child_runs(gateway)
    assert not wakes(model)

    model.script("The user deleted", Say("gone-then"))
    child = await at_work(gateway, model, chat, "deleted")
    await told(chat, f"/delete {child['id']} yes", "Deleted.")
    await chat.sees("gone-then")

    child = await at_work(gateway, model, chat, "orphan")
    await told(chat, "/delete", "1 child is at work")
    await told(chat, f"/delete {child['child_of']} yes", "Deleted.")
    await no_child_runs(gateway)
    assert "orphan" not in [session["title"] for session in await gateway.call("sessions.list")]
    assert len(wakes(model)) == 1


async def test_a_revocation_and_a_shutdown(gateway, model):
    admin, guest = gateway.chat("1", group="g"), gateway.chat("2", group="g")
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()

    await at_work(gateway, model, admin, "admins")
    await told(guest, "/new", "another person's work")
    await gateway.stop()
    assert gateway.processes() == []
    model.script("was shut down", Say("cut-short"))
    await gateway.start()
    await admin.sees("cut-short")
    assert "worker: admins" in admin.shown("the gateway was shut down")[0].text

    await at_work(gateway, model, guest, "guests")
    gateway.config["channels"]["test"]["allow_users"] = ["1"]
    gateway.save()
    await admin.sees("was not woken for it. The person who asked for it is no longer allowed.")
    await no_child_runs(gateway)
    assert len(wakes(model)) == 1
    assert "was interrupted" in transcript(await exchange(model, admin))


async def test_the_chat_is_told_when_a_child_waits_for_the_disk(gateway, model, chat):
    add_worker(gateway)
    start_unasked(gateway)
    await gateway.start()
    child, rest = Child(model, "stuck"), asyncio.Event()
    model.script(child.cue, Say(child.answer, chunks=2, gate=child.gate, hold=rest))
    await child.start(chat)
    await model.wait_for(child.cue)
    with full_disk(gateway, (await gateway.call("status"))["host_pid"]):
        child.gate.set()
        await chat.sees("*worker: stuck*\n\n⚠️ The host process")
    rest.set()
    await chat.sees(child.report)
    assert "disk" not in wakes(model)[0]
