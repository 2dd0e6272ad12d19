"""Services from the chat and the command line, with a real gateway and the real Claude Code."""

import json
import sys
import termios

import aiohttp
import psutil

from gateway.testing import Say, Tool, eventually
from tests.plugins.services.console import console_running
from tests.support.ports import free_port

WOKEN = "Your service tests has ended"


def service(op, name="", **arguments):
    return Tool("mcp__gateway__service", {"op": op, "name": name, **arguments})


def failing_run(name="tests"):
    script = f"until [ -e {name}.go ]; do sleep 0.02; done; echo '1 failed: test_total'; exit 3"
    return service("start", name, program="sh", args=["-c", script])


def awaiting(chat, answer):
    return next((m for m in chat.messages if "Allow" in m.buttons or m.text == answer), None)


async def finish(gateway, pid, name="tests"):
    (gateway.workspace / f"{name}.go").touch()
    await eventually(lambda: not psutil.pid_exists(pid), "the run to end")


async def test_a_run_that_fails_while_the_gateway_is_dead_wakes_the_agent_once(
    gateway, model, chat
):
    model.script("run the tests", failing_run(), Say("They are running."))
    model.script(WOKEN, service("logs", "tests"), Say("test_total fails."))
    await gateway.start()
    chat.say("run the tests")
    card = await chat.offered("Allow")
    assert "1 failed: test_total" in card.text
    assert await gateway.call("services.list") == []
    await chat.press(card, "Allow")
    await chat.sees("They are running.")
    [running] = await gateway.call("services.list")

    await gateway.kill()
    await finish(gateway, running["pid"])
    await gateway.start()

    await chat.sees("test_total fails.")
    woken, read = model.calls_for(WOKEN)
    assert "State: failed. Exit code: 3." in woken.text
    assert "1 failed: test_total" in read.tool_results[0]
    await gateway.kill()
    await gateway.start()
    chat.say("anything else?")
    await chat.sees("unscripted")
    assert len(model.calls_for(WOKEN)) == 2


async def test_a_stopped_agent_is_resumed_after_both_were_down_but_a_reset_session_is_not(
    gateway, model, chat
):
    other = gateway.chat("2")
    gateway.agent["allowed_tools"] = ["mcp__gateway__service"]
    for name in ("tests", "lint"):
        run = failing_run(name)
        model.script(
            f"start {name}", Tool(run.name, {**run.input, "detached": True}), Say("Begun.")
        )
    model.script(WOKEN, Say("It is over."))
    await gateway.start()
    for who, name in ((other, "lint"), (chat, "tests")):
        who.say(f"start {name}")
        await who.sees("Begun.")
    other.say("/new")
    await other.sees("New session")
    lint = await gateway.call("services.describe", name="lint")
    tests = await gateway.call("services.describe", name="tests")
    await finish(gateway, lint["pid"], "lint")

    await gateway.stop()
    assert psutil.pid_exists(tests["pid"])
    (gateway.workspace / "tests.go").touch()
    await eventually(lambda: not gateway.processes(), "the run to end")
    await gateway.start()

    await chat.sees("It is over.")
    assert "start tests" in json.dumps(model.calls_for(WOKEN)[0].body)
    assert not any("service lint has ended" in call.text for call in model.calls)


async def test_the_agent_drives_pdb_and_the_chat_has_buttons(gateway, model, chat):
    gateway.agent["allowed_tools"] = ["mcp__gateway__service"]
    (gateway.workspace / "total.py").write_text("price = 21\ntotal = price * 2\n")
    debugger = {"program": sys.executable, "args": ["-m", "pdb", "total.py"]}
    model.script(
        "debug it",
        service("start", "pdb", **debugger, ready={"log": r"\(Pdb\) $"}),
        service("send", "pdb", text="next"),
        service("send", "pdb", text="p price * 1000"),
        service("wait", "pdb", pattern=r"^\d+$"),
        service("logs", "pdb", screen=True),
        service("shutdown"),
        Say("The price is 21."),
    )
    model.script("plan it", service("send", "pdb", text="q"), service("stop", "pdb"), Say("No."))
    await gateway.start()
    chat.say("debug it")
    await chat.sees("The price is 21.")
    started, _, _, waited, screen, refused = (
        call.tool_results[0] for call in model.calls_for("debug it")[1:]
    )
    assert '"state": "ready"' in started and '"match": "21000"' in waited
    assert "-> total = price * 2" in screen and "21000" in screen
    assert "'start', 'list'" in refused

    chat.say("/mode plan")
    chat.say("plan it")
    # In plan mode Claude Code may ask first on its own account. Even a yes is not enough.
    while (last := await chat.until(lambda: awaiting(chat, "No."), "an answer")).buttons:
        await chat.press(last, "Allow")
        await chat.until(lambda: "Allow" not in last.buttons, "the buttons to go")
    assert all("plan mode" in call.tool_results[0] for call in model.calls_for("plan it")[1:])

    chat.say("/services")
    listing = await chat.offered("Logs")
    assert "`pdb` ready" in listing.text
    await chat.press(listing, "Logs")
    await chat.sees("21000")
    await chat.press(listing, "Restart")
    await chat.sees("restarts: 1")
    await chat.press(listing, "Stop")
    assert list((await chat.sees("exited")).buttons) == ["Logs", "Restart"]


async def test_the_operator_runs_a_web_server_from_the_command_line_and_over_http(gateway):
    port, api = free_port(), free_port()
    gateway.config["http"] = {"port": api, "admin_key": (key := "k" * 32)}
    await gateway.start()
    server = (sys.executable, "-m", "http.server", str(port), "--bind", "127.0.0.1")
    ready = ("--ready-log", r"port \d+", "--ready-port", str(port))
    started = (
        await gateway.cli("services", "start", "web", *ready, "--json", "--", *server)
    ).json()
    assert (started["state"], started["workspace"]) == ("ready", str(gateway.workspace))

    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"}) as http:

        async def ask(method, path):
            async with http.request(method, f"http://127.0.0.1:{api}/api/v1{path}") as response:
                return response.status, await response.json()

        await gateway.kill()
        async with http.get(f"http://127.0.0.1:{port}/", headers={"Authorization": ""}) as page:
            assert page.status == 200
        await gateway.start()
        assert (await ask("GET", "/services"))[1][0]["pid"] == started["pid"]
        _, log = await ask("GET", "/services/web/logs?screen=true")
        assert len(log["rows"]) == 40 and log["rows"][0][0]["text"].startswith("Serving HTTP")
        assert (await ask("GET", "/services/wbe"))[0] == 404
        assert '"GET / HTTP/1.1" 200' in (await gateway.cli("services", "logs", "web")).stdout
        assert (await ask("POST", "/services/web/restart"))[1]["state"] == "ready"

    failed = await gateway.cli("services", "start", "x", "--ready-log", "up", "--", "false")
    assert (failed.code, failed.stdout) == (1, "x: failed (exited with code 1)\n")
    await gateway.stop()
    assert gateway.processes() == []


async def test_the_operator_attaches_resizes_and_detaches(gateway):
    await gateway.start()
    program = r"""
import os, signal
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"%dx%d\n" % os.get_terminal_size()))
print("earlier")
while True:
    print(input().upper())
"""
    spec = {"program": sys.executable, "args": ["-c", program], "ready": {"log": "earlier"}}
    started = await gateway.call("services.start", name="up", **spec)
    async with console_running(gateway, "services", "attach", "up") as console:
        modes = termios.tcgetattr(console.slave)
        await console.sees("earlier")
        await console.sees("100x30")
        await gateway.kill()
        console.type("hello\r")
        await console.sees("HELLO")
        console.resize(90, 20)
        await console.sees("90x20")
        console.type("\x1d")
        await console.sees("Detached from up.")
        assert await console.process.wait() == 0
        assert termios.tcgetattr(console.slave) == modes
    assert psutil.pid_exists(started["pid"])


async def test_the_owners_chat_hears_once_of_a_service_that_somebody_else_ended(
    gateway, model, chat
):
    other = gateway.chat("2")
    gateway.agent["allowed_tools"] = ["mcp__gateway__service"]
    model.script("begin", *map(failing_run, ("tests", "lint", "docs", "own")), Say("Begun."))
    model.script(WOKEN, Say("No result will come."))
    await gateway.start()
    chat.say("begin")
    await chat.sees("Begun.")

    chat.say("/services stop own")
    await chat.sees("exited")
    for _ in range(2):
        await gateway.call("services.stop", name="lint")
    other.say("/services stop docs")
    await chat.sees("`docs` was stopped")
    await gateway.call("host.replace")

    await chat.sees("No result will come.")
    assert [m.text for m in chat.messages if "was stopped" in m.text] == [
        "The service `lint` was stopped by the operator.",
        "The service `docs` was stopped from another chat.",
    ]
