"""Which machine a session gets, and that it stays there."""

import asyncio

from gateway.testing import Say, eventually
from tests.support.scripts import exchange, told, transcript


async def labelled(gateway, machines, **room):
    """Machines that each have the agent's workspace in their own home."""
    gateway.agent |= {"machine": "linux", "workspace": "~/work"}
    for name, max_live in room.items():
        machine = await machines.add(name, "nats", start=False, labels=["linux"], max_live=max_live)
        (machine.home / "work").symlink_to(machine.workspace)
    return machines.all.values()


async def machine_of(gateway, chat):
    return (await gateway.session(chat=chat.id, current=True))["machine"]


async def test_a_label_gives_the_machine_with_most_room_for_good(gateway, machines, model):
    small, large = await labelled(gateway, machines, small=1, large=2)
    first, second, third = chats = [gateway.chat(user) for user in "123"]
    await gateway.start()

    model.script("cue-early", Say("placed-late"))
    first.say("cue-early")
    await first.sees("Waiting for a machine labelled `linux`")
    await gateway.session(state="unreachable")
    await small.start()
    await first.sees("placed-late")

    await large.start()
    await eventually(lambda: "machine large is connected" in gateway.log, "the second machine")
    await asyncio.gather(exchange(model, second), exchange(model, third))
    assert [await machine_of(gateway, chat) for chat in chats] == ["small", "large", "large"]
    assert str(large.workspace) in str((await exchange(model, second)).body)

    await gateway.stop()
    await small.kill()
    await gateway.start()
    model.script("cue-again", Say("still-there"))
    await told(first, "cue-again", "Waiting for the machine `small`")
    await eventually(lambda: gateway.log.count("machine large is connected") > 1, "its return")
    await told(first, "/new", "New session")
    assert await machine_of(gateway, first) == "large"
    assert "cue-early" not in transcript(await exchange(model, first))


async def test_an_agent_that_is_moved_begins_anew_once_its_turn_is_over(
    gateway, chat, model, machines
):
    build = await machines.add("build", "nats")
    await gateway.start()
    gate = asyncio.Event()
    model.script("cue-here", Say("done-here", gate=gate))
    chat.say("cue-here")
    await model.wait_for("cue-here")

    gateway.agent |= {"machine": "build", "workspace": str(build.mount / "missing")}
    gateway.save()
    await gateway.call("reload")
    gate.set()
    await chat.sees("done-here")
    await gateway.session(state="stopped")
    await told(chat, "hello", "missing does not exist on the machine build")
    assert chat.shown("now served by the agent `main` on `build`")
