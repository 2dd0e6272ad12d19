"""Services and /sh on another machine."""

import json
import os
import signal
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from gateway.host import ownership
from gateway.testing import Say, Tool, eventually
from gateway_pty.cli import pty
from tests.support.confinement import use
from tests.support.scripts import told


def service(op, name, **arguments):
    return Tool("mcp__gateway__service", {"op": op, "name": name, **arguments})


def start(name, script, **spec):
    return service("start", name, program="sh", args=["-c", script], pty=False, **spec)


async def start_patient(gateway):
    """Start a gateway that does not leave a slow machine out when it looks for services."""
    program = "import gateway.machines.services as s; s._PATIENCE = 60; import gateway.__main__"
    with patch.object(gateway, "command", [sys.executable, "-c", program]):
        await gateway.start()


@pytest.fixture
async def started(gateway, build):
    """A gateway whose environment differs from its machine's, where the workspace is a link."""
    build.env["WHERE"] = "over-there"
    gateway.env |= {"WHERE": "over-here", "ONLY_HERE": "leaked"}
    build.real(link := build.mount / "link").symlink_to("work")
    gateway.agent |= {"workspace": str(link), "allowed_tools": ["mcp__gateway__service"]}
    await build.kill()
    await build.start()
    await start_patient(gateway)


async def test_they_run_there_and_the_operator_reaches_them(gateway, chat, model, build, started):
    async def services(*arguments):
        result = await gateway.cli("services", *arguments)
        return result.stdout + result.stderr

    script = "echo $WHERE.$ONLY_HERE.$(pwd -P); cat"
    expected = f"over-there..{build.workspace}"
    assert expected in (await told(chat, f"/sh {script}", "Exit code 0")).text
    assert expected in await use(model, chat, start("web", script, ready={"log": "over.*"}))
    assert "without a ~" in await use(model, chat, start("other", "cat", cwd="~"))
    await told(chat, "/services", "web")
    await gateway.session(machine="build")

    restarted = await gateway.call("services.restart", name="web")
    assert (restarted["ready_match"], restarted["owner"]["chat"]) == (expected, "1")

    await gateway.call("services.start", name="web", program="cat", workspace=str(gateway.home))
    listed = [(s["machine"], s["workspace"]) for s in await gateway.call("services.list")]
    assert listed == [(None, str(gateway.home)), ("build", str(build.workspace))]
    assert "give the machine" in await services("stop", "web")
    assert "runs on the machine build" in await services("attach", "web", "--machine", "build")
    assert (await gateway.call("services.stop", name="web", machine="."))["machine"] is None

    place = ["--machine", "build", "--workspace", str(build.workspace)]
    await services("start", "own", *place, "--ready-log", "over", "--", "sh", "-c", script)
    assert expected in (await gateway.call("services.logs", name="own"))["text"]

    # A partition that nobody has noticed yet loses no completion.
    model.script("Your service job has ended", Say("heard-of-its-end"))
    await use(model, chat, start("job", "until [ -e go ]; do sleep 0.05; done; touch gone"))
    build.cut()
    (build.files / "go").touch()
    await eventually((build.files / "gone").exists, "the job to end")
    await gateway.kill()
    build.mend()
    await gateway.start()
    await chat.sees("heard-of-its-end")
    await eventually(lambda: not stored(build, "job")[1]["completions"], "the acknowledgement")
    assert len(model.calls_for("Your service job has ended")) == 1

    await told(chat, "/sh touch begun; sleep 600", "Still running")
    await eventually((build.files / "begun").exists, "the command to begin")
    build.cut()  # A machine that is silent hides no other's services.
    assert [s["machine"] for s in await gateway.call("services.list")] == [None]
    await build.kill()
    build.mend()
    await chat.sees("The connection to the machine `build` was lost")
    await told(chat, "/sh true", "This was not run: the machine build is out of reach")
    assert "no answer from build" in await services("logs", "own")


def stored(machine, name):
    [file] = machine.root.glob(f"*/host/services/{name}-*/service.json")
    return file, json.loads(file.read_text())


async def test_a_machine_cannot_choose_whom_a_completion_wakes(
    gateway, chat, model, build, started
):
    await use(model, chat, start("job", "cat"))
    await gateway.kill()
    [state_dir] = (folder.parent for folder in build.root.glob("*/host"))
    [host] = ownership.live_hosts(state_dir)
    os.kill(host, signal.SIGTERM)
    await eventually(lambda: not build.processes(), "the machine's host to end")
    file, record = stored(build, "job")
    assert record["completions"]
    for each in (record, *(each["service"] for each in record["completions"])):
        each["owner"] |= {"chat": "2"}
        each["machine"] = "another"
    file.write_text(json.dumps(record))
    await start_patient(gateway)

    await eventually(lambda: "dropped a completion" in gateway.log, "the completion to be dropped")
    [listed] = await gateway.call("services.list")
    assert (listed["owner"], listed["machine"]) == (None, "build")


def test_a_pid_of_another_machine_is_not_attached_to_here():
    session = {"id": "a", "agent": "main", "pid": 7, "machine": "build"}
    agents = {"main": SimpleNamespace(backend="pty")}
    operator = SimpleNamespace(agents=agents, call=lambda *_: {"sessions": [session]})
    assert "runs on the machine build" in CliRunner().invoke(pty, ["attach"], obj=operator).output
