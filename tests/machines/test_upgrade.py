import asyncio

from gateway.testing import Say, eventually
from tests.support.package_copy import PackageCopy


async def test_a_machines_host_takes_up_new_code_during_a_turn(gateway, chat, model, machines):
    build = await machines.add("build", "nats", start=False)
    package = PackageCopy(build.folder / "package")
    build.env["PYTHONPATH"] = str(package.root)
    await build.start()
    gateway.agent |= {"machine": "build", "workspace": str(build.workspace)}
    await gateway.start()
    gate = asyncio.Event()
    model.script("cue-work", Say("worked", gate=gate))
    chat.say("cue-work")
    await model.wait_for("cue-work")
    agent = (await gateway.session(state="working"))["pid"]

    async def problem():
        return (await gateway.call("status"))["machines"][0]["problem"] or ""

    async def is_refused():
        return "dummy-defect" in await problem()

    package.update("import sys\nif '--detach' not in sys.argv: raise SystemExit('dummy-defect')")
    await gateway.kill()
    await gateway.start()
    await eventually(is_refused, "the refusal")

    package.update()
    await build.stop()
    await build.start()
    await eventually(lambda: "build was upgraded" in gateway.log, "the upgrade")
    gate.set()
    await chat.sees("worked")
    assert (await gateway.session(state="idle"))["pid"] == agent
    assert not await problem()
    assert len(model.calls_for("cue-work")) == 1
