"""A confined session's services run in its sandbox, and it reaches no others."""

import json

import psutil

from gateway.host import paths
from gateway.testing import Say, Tool, eventually
from tests.support.confinement import confine, run_script, sandboxes, use
from tests.support.scripts import told


def service(op, name=None, **arguments):
    return Tool(
        "mcp__gateway__service", {"op": op, **({"name": name} if name else {}), **arguments}
    )


def start(name, script, **spec):
    return service("start", name, program="sh", args=["-c", script], **spec)


async def test_services_run_inside_and_keep_the_sandbox_until_the_last_ends(gateway, chat, model):
    (private := gateway.home / "diary").write_text("dummy-private-words")
    (gateway.workspace / "profile.sh").write_text(f"cat {private} > early.txt")
    gateway.config["sessions"]["idle_timeout"] = 1
    confine(gateway)
    await gateway.start()
    outside = {"name": "shell", "program": "sh", "workspace": str(gateway.workspace)}
    await gateway.call("services.start", **outside)

    server = f"cat {private} > late.txt; exec socat TCP-LISTEN:8123,fork SYSTEM:'echo served'"
    env = {"BASH_ENV": str(gateway.workspace / "profile.sh")}
    started = json.loads(
        await use(model, chat, start("web", server, ready={"port": 8123}, env=env))
    )
    assert psutil.Process(started["pid"]).name() == "socat"
    assert [(gateway.workspace / f"{n}.txt").read_text() for n in ("early", "late")] == ["", ""]

    assert "shell" not in await use(model, chat, service("list"))
    assert "there is no service" in await use(model, chat, service("send", "shell", text="ls"))
    await told(chat, "/services restart shell", "there is no service")
    assert {s["name"] for s in await gateway.call("services.list")} == {"shell", "web"}

    async def no_agent():
        return not any(each["pid"] for each in (await gateway.call("status"))["sessions"])

    await eventually(no_agent, "the agent to end")
    await gateway.kill()
    await gateway.start()
    assert "served" in await run_script(gateway, chat, "socat -u TCP:127.0.0.1:8123 -")

    model.script("Your service web has ended", Say("heard-of-its-end"))
    await gateway.call("services.send", name="web", signal="KILL")
    await chat.sees("heard-of-its-end")
    await eventually(lambda: not sandboxes(gateway), "the sandbox to end")


async def test_a_reload_spares_a_service_but_lends_nobody_its_wider_sandbox(gateway, chat, model):
    (cache := gateway.root / "cache").mkdir()
    confine(gateway)
    await gateway.start()
    await use(model, chat, start("narrow", "cat"))

    async def reload(**table):
        confine(gateway, **table)
        gateway.save()
        await gateway.call("reload")

    await reload(write=[str(cache)])
    await use(model, chat, start("wide", "cat"))
    assert '"state": "running"' in await use(model, chat, service("send", "narrow", text="hello"))

    await reload()
    assert "start it again" in await use(model, chat, service("send", "wide", text="hello"))
    assert "start it again" in await use(model, chat, service("restart", "wide"))
    assert "wide: running" in await use(model, chat, service("list"))
    assert '"state": "exited"' in await use(model, chat, service("stop", "wide"))
    await eventually(lambda: len(sandboxes(gateway)) == 1, "the wider sandbox to end")


async def test_what_a_sandbox_stores_of_a_service_wakes_nobody_else(gateway, chat, model):
    """The host inside keeps its records where the agent can write."""
    confine(gateway)
    await gateway.start()
    await use(model, chat, start("job", "cat"))
    await gateway.stop()
    [file] = gateway.state_dir.glob("confined/main/folders/*/hosts/*/host/services/*/service.json")
    record = json.loads(file.read_text())
    assert record["completions"]
    for stored in (record, *(each["service"] for each in record["completions"])):
        stored["workspace"] = "/srv/another-project"
        stored["owner"] |= {"chat": "2"}
    file.write_text(json.dumps(record))
    gateway.chat("2")
    await gateway.start()

    await eventually(lambda: "dropped a completion" in gateway.log, "the completion to be dropped")
    await told(chat, "/sh true", "true")
    [listed] = await gateway.call("services.list")
    assert (listed["owner"], listed["workspace"]) == (None, str(gateway.workspace))


async def test_a_service_gets_its_grace_however_its_host_is_ended(gateway, chat, model):
    async def start_job(name):
        script = f"trap 'sleep 0.3; touch {name}; exit' TERM; echo up; sleep 600 & wait"
        await use(model, chat, start(name, script, ready={"log": "up"}))

    confine(gateway)
    await gateway.start()
    await start_job("replaced")
    model.script("Your service replaced", Say("heard-of-its-end"))
    assert (await gateway.cli("host", "replace")).code == 0
    await chat.sees("heard-of-its-end")

    await start_job("stopped")
    await gateway.kill()
    await gateway.stop()
    assert {file.name for file in gateway.workspace.iterdir()} >= {"replaced", "stopped"}
    assert not list(paths.runtime_dir().glob(f"{paths.fingerprint(gateway.state_dir)}-*/"))
