"""`gateway stop`, Ctrl-C and `gateway restore`, with agents on other machines."""

import asyncio
import signal

from gateway.testing import Say, eventually
from tests.support.scripts import exchange, told


async def begin_turn(model, chat, cue):
    model.script(cue, Say("too-late", gate=asyncio.Event()))
    chat.say(cue)
    await model.wait_for(cue)


async def test_stop_ends_what_is_in_reach_and_the_rest_when_it_returns(
    gateway, chat, model, machines, build
):
    laptop = await machines.add("laptop", "ssh")
    await machines.add("spare", "nats", start=False)
    gateway.config["agents"]["away"] = gateway.agent | {
        "machine": "laptop",
        "workspace": str(laptop.workspace),
    }
    gateway.config["channels"]["test"]["agent"] = "main"
    near, far = gateway.chat("2"), chat
    await gateway.start()
    await told(far, "/agent away", "away")
    await asyncio.gather(begin_turn(model, near, "cue-near"), begin_turn(model, far, "cue-far"))
    away = laptop.processes()
    await laptop.kill()

    stopped = await gateway.cli("stop")
    assert stopped.code == 0
    assert "laptop" in stopped.stdout and "next meets" in stopped.stdout
    assert "build" not in stopped.stdout and "spare" not in stopped.stdout
    assert "laptop could not be stopped" in gateway.log
    await eventually(lambda: not build.processes(), "the host to exit")
    assert build.server.running

    settings = gateway.config["machines"].pop("laptop")
    agent = gateway.config["agents"].pop("away")
    gateway.save()
    [missed] = (await gateway.cli("stop", "--json")).json()["machines_not_stopped"]
    assert missed == {"name": "laptop", "problem": "the config has no [machines.laptop]"}
    assert not build.processes()

    gateway.config["machines"]["laptop"], gateway.config["agents"]["away"] = settings, agent
    await laptop.start()
    await gateway.start()
    await near.sees("the gateway was shut down")
    await far.sees("the gateway was shut down")
    await eventually(lambda: not set(away) & set(laptop.processes()), "the old host to end")
    await exchange(model, far)
    assert len(model.calls_for("cue-far")) == 1

    await gateway.kill(signal.SIGINT)
    await machines.assert_nothing_left()


async def test_stop_and_restore_need_no_gateway(gateway, chat, model, machines, build, tmp_path):
    await gateway.start()
    await begin_turn(model, chat, "cue-work")
    await gateway.kill()
    assert (await gateway.cli("stop", "--json")).json() == {"stopped": True, "pid": None}
    await machines.assert_nothing_left()

    await gateway.start()
    await chat.sees("the gateway was shut down")
    await begin_turn(model, chat, "cue-more")
    backup = tmp_path / "backup.tar.gz"
    assert (await gateway.cli("backup", str(backup))).code == 0
    await gateway.kill()
    old = build.processes()
    await build.kill()
    restored = await gateway.cli("restore", "--force", str(backup))
    assert restored.code == 0 and "build could not be stopped" in restored.stdout
    await gateway.start()
    await chat.sees("shut down, and the machine `build` is out of reach")
    await build.start()
    await eventually(lambda: not set(old) & set(build.processes()), "the old data's host to end")
    await gateway.stop()
