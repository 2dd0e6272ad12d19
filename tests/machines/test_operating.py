"""What the operator sees of other machines, and forgetting one."""

import asyncio
import json
from collections import defaultdict

import psutil

from gateway.testing import eventually
from tests.cli.helpers import script
from tests.machines.test_stopping import begin_turn
from tests.support.faults import answer_held, full_disk
from tests.support.scripts import exchange, told
from tests.web.conftest import api  # noqa: F401 (a fixture)


async def listed(gateway):
    return {m["name"]: m for m in (await gateway.cli("machines", "--json")).json()}


async def test_machines_are_shown_everywhere(gateway, chat, model, machines, build, api):  # noqa: F811
    build.settings |= {"labels": ["gpu"], "max_live": 3}
    await machines.add("spare", "nats", start=False)
    gateway.save()
    before = await listed(gateway)
    assert (before["build"]["status"], before["build"]["platform"]) == ("reachable", "linux")
    assert "`gateway join` is not connected" in before["spare"]["problem"]
    assert not build.processes()

    await gateway.start()
    rest = asyncio.Event()  # An answer that the host reads at once would be served from memory.
    gate = await answer_held(gateway, chat, chunks=2, hold=rest)
    session = await gateway.session(machine="build")
    wanted = {"link": "nats", "status": "connected", "labels": ["gpu"], "live": 1, "max_live": 3}
    wanted |= {"problem": None, "host_outdated": False}
    assert wanted.items() <= (await listed(gateway))["build"].items()
    status = (await gateway.cli("status")).stdout
    assert "1 of 3 agents live" in status and f"build:{build.workspace}" in status
    said = (await told(chat, "/status", "Machine: `build`")).text
    assert "1 of 2 connected" in said and "spare: " in said
    await told(chat, "/sessions", "on build")
    assert "another machine (build)" in (await gateway.cli("sessions", "open")).stderr

    async def of_session():
        processes = (await api.get("/api/v1/processes")).json
        return [p for p in processes if p["session"] == session["id"]]

    agent, *_ = await eventually(of_session, "the agent in the process view")
    assert (agent["machine"], agent["role"], agent["pid"]) == ("build", "agent", session["pid"])
    metrics = (await api.get("/metrics")).text
    assert 'gateway_machine_connected{machine="spare"} 0' in metrics
    assert 'gateway_machine_live_agents{machine="build"} 1' in metrics
    assert f'gateway_session_memory_bytes{{agent="main",session="{session["id"]}"}}' in metrics

    with full_disk(gateway, psutil.Process(session["pid"]).ppid()):
        gate.set()
        assert "on `build`" in (await chat.sees("cannot save the agent's output")).text
        assert "File too large" in (await gateway.call("status"))["machines"][0]["problem"]
    rest.set()
    await chat.sees("the-answer")


async def test_a_machine_is_forgotten_and_taken_back(gateway, chat, model, machines):
    laptop = await machines.add("laptop", "ssh")
    await machines.add("spare", "nats", start=False)
    gateway.agent |= {"machine": "laptop", "workspace": str(laptop.workspace)}
    gateway.save()
    assert "laptop" in (await gateway.cli("machines", "forget", "labtop")).stderr
    forgot = (await gateway.cli("machines", "forget", "spare", "--json")).json()
    assert forgot == {"name": "spare", "revoked": True, "not_stopped": None}
    assert not machines.broker.keys.all()

    await gateway.start()
    await begin_turn(model, chat, "cue-work")
    assert (await gateway.cli("machines", "forget", "laptop")).code == 0
    assert "cue-work" in (await chat.sees("/new, or with /agent if")).text
    await machines.assert_nothing_left()
    assert {m["status"] for m in (await gateway.call("status"))["machines"]} == {"forgotten"}

    assert (await gateway.cli("machines", "add", "laptop")).code == 0
    await exchange(model, chat)


async def test_an_agent_is_checked_and_updated_on_its_machines(gateway, chat, machines, build):
    await machines.add("spare", "nats", start=False, labels=["any"])
    build.settings["labels"] = ["any"]
    tools = build.mount / "bin"  # The gateway does not see it.
    version = build.real(tools / "version")
    answers = f"""case $1 in --version) cat {tools}/version;; auth) echo '{{"loggedIn": false}}';;
        update) echo 9.1.0 > {tools}/version;; esac"""
    script(build.real(tools / "claude"), answers)
    script(build.real(tools / "npm"), "echo 9.1.0")
    version.write_text("9.0.0")
    gateway.agent |= {"machine": "any", "command": ["claude"], "env": {"PATH": f"{tools}:/bin"}}
    gateway.config["agents"]["lost"] = gateway.agent | {"machine": "build", "workspace": "~/gone"}
    gateway.config["channels"]["test"]["agent"] = "main"
    gateway.save()

    said = defaultdict(str)
    for finding in json.loads((await gateway.cli("doctor", "--json")).stdout)["findings"]:
        said[finding["check"]] += finding["text"]
    assert "agent main" not in said
    assert "It answers through the broker" in said["machine build"]
    assert "`gateway join` is not connected" in said["machine spare"]
    assert "9.0.0" in said["agent main on build"] and "not signed in" in said["agent main on build"]
    assert f"{build.home}/gone is no folder" in said["agent lost on build"]
    assert "On spare: Its machine is out of reach" in (await gateway.cli("agents")).stdout
    assert "another machine" in (await gateway.cli("shell", "--agent", "main")).stderr

    updated = await gateway.cli("update", "claude")
    assert updated.code == 1 and version.read_text() == "9.1.0\n"
    assert "Updated claude@build from 9.0.0 to 9.1.0" in updated.stderr
    assert "spare is out of reach" in updated.stderr

    version.write_text("9.0.1")
    await gateway.start()
    await told(chat, "/update claude@build", "from 9.0.1 to 9.1.0")

    boxed = gateway.agent | {"machine": "build", "confine": True}
    gateway.config["agents"]["boxed"] = boxed
    version.write_text("9.0.2")
    gateway.save()
    await gateway.call("reload")
    await told(chat, "/update claude@build", "from 9.0.2 to 9.1.0")

    boxed["confine"] = {"write": [str(tools)]}
    gateway.agent["command"] = [str(tools / "claude")]
    version.write_text("9.0.3")
    gateway.save()
    await gateway.call("reload")
    await told(chat, "/update claude@build", "a confined agent can change")
    assert version.read_text() == "9.0.3"
