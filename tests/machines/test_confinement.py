"""A confined agent on another machine."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import AsyncMock

import psutil

from gateway.base import serial
from gateway.cli.sandbox_checks import check_on_machine
from gateway.config.checking import check
from gateway.config.machines import MachineInfo
from gateway.config.model import LiveConfig
from gateway.host import paths
from gateway.hosts import connection, requests
from gateway.hosts.remote import RemoteClient
from gateway.links.upkeep import stop_host
from gateway.plugins.loader import Plugins
from gateway.sandboxes import jobs, sandbox
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.paths import Resolver
from gateway.sandboxes.plan import Plan
from gateway.testing import Say, eventually
from tests.confinement.test_inner_host import setting  # noqa: F401
from tests.machines.test_services import start
from tests.support.confinement import SRT, require_runtime, run_script, use
from tests.support.scripts import told

GRACEFUL = "trap 'sleep 0.3; touch had-grace; exit' TERM; echo up; sleep 600 & wait"


def runtimes(machine):
    found = []
    for process in machine.processes():
        with suppress(psutil.Error):
            found += [process] if "gateway_confine/entry.py" in " ".join(process.cmdline()) else []
    assert found
    return set(found)


async def test_its_sandbox_is_there_and_outlasts_the_gateway_and_the_link(
    gateway, chat, model, build
):
    require_runtime()
    build.env["PATH"] += f":{Path(shutil.which('node')).parent}"
    await build.kill()
    await build.start()
    opened = {"read": ["~", str(build.folder)], "memory": "8G", "network": ["example.org"]}
    gateway.agent |= {"confine": opened, "permissions": "bypass"}
    await gateway.start()

    refusal = await told(chat, "/sh touch ran", "could not be built on the machine build")
    assert "gateway confine setup" in refusal.text
    assert not (build.files / "ran").exists()

    (installed := build.home / ".local/state/gateway/sandbox-runtime").mkdir(parents=True)
    (installed / "node_modules").symlink_to(SRT.parents[1])
    assert f"already in {installed}" in (await build.cli("confine", "setup")).stdout

    (build.home / "notes").write_text("listed-words")
    (build.root / "another-gateway").mkdir()
    (build.root / "another-gateway/token").write_text("dummy-token")
    script = f"cat {build.home}/notes {build.ticket} {build.root}/*/token; echo; echo HOME=$HOME"
    seen = await run_script(gateway, chat, script, build.files)
    assert "listed-words" in seen and f"HOME={build.root}/" in seen
    assert "dummy-token" not in seen and "nats://" not in seen

    job = "until [ -e go ]; do sleep 0.1; done"
    pid = json.loads(await use(model, chat, start("job", job)))["pid"]
    assert psutil.Process(pid).cmdline()[-1] == job
    await use(model, chat, start("web", GRACEFUL, ready={"log": "up"}))
    before, agent = runtimes(build), (await gateway.session(chat="1"))["pid"]

    await gateway.kill()
    await build.kill()
    build.env["LANGUAGE"] = "of-another-login"
    (build.files / "go").touch()
    model.script("Your service job has ended", Say("heard-of-its-end"))
    await gateway.start()
    await build.start()
    await chat.sees("heard-of-its-end")
    assert runtimes(build) == before
    assert (await gateway.session(state="idle"))["pid"] == agent

    # With no agent in it, no session leads a new gateway to the sandbox.
    psutil.Process(agent).kill()
    await gateway.session(state="stopped")
    await gateway.kill()
    await gateway.start()
    listed = await gateway.call("services.list", machine="build")
    assert [(s["name"], s["state"]) for s in listed] == [("web", "ready"), ("job", "exited")]

    await gateway.kill()
    await build.kill(signal.SIGINT)
    assert (build.files / "had-grace").exists()


def config_with_machines(root):
    def agent(**table):
        return {"backend": "claude", "workspace": str(root / "work"), "confine": True} | table

    agents = {
        "main": agent(machine="build"),
        "local": agent(workspace=str(root / "home"), env={"KEY": "dummy-local-key"}),
        "far": agent(machine="far", env={"KEY": "dummy-far-key"}),
    }
    source = {
        "state_dir": str(root / "gateway-state"),
        "http": {"admin_key": "dummy-admin-key"},
        "machines": {"build": {"ssh": "build"}, "far": {"ssh": "far"}},
        "agents": agents,
    }
    return check(root / "etc/gateway.toml", source, Plugins(), need_workspaces=False)


def test_each_machine_considers_and_learns_only_its_own_agents(tmp_path):
    config, work = config_with_machines(tmp_path), tmp_path / "work"
    assert not Resolver(config).is_writable(work)

    info = MachineInfo(name="build", home=tmp_path)
    plan = Plan.of(there := config.on(info), "main", work)
    assert Plan.of(config.on(replace(info, environment={"TERM": "vt100"})), "main", work) == plan
    assert "dummy" not in serial.dump(jobs.with_agents("build", there, plan))


class Nearby:
    """A `Dialer` for a machine that is only another state directory."""

    python = sys.executable

    def __init__(self, state_dir):
        self.state_dir, self.leases = state_dir, set()

    async def dial(self, socket, hello):
        if socket == "host":
            return await connection.connect(self.state_dir, hello, start=True)
        self.leases |= {hello.get("lease")} if "controller" in hello else set()
        return await connection.dial(paths.socket_path(self.state_dir, socket), "", hello, 30)


async def test_a_silent_machine_is_not_taken_for_a_frozen_sandbox(setting, monkeypatch):  # noqa: F811
    dialer = Nearby(setting.root / "machine/state")
    info = MachineInfo(name="build", state_dir=dialer.state_dir, environment=dict(os.environ))
    config = config_with_machines(setting.root).on(info)
    looks, link_has_held = [], sandbox.Sandbox._link_has_held

    async def noting(self, outer):
        looks.append(await link_has_held(self, outer))
        return looks[-1]

    async with RemoteClient(dialer, lease=7200) as outer:
        hosts = Hosts(LiveConfig(config), outer, setting.bus)
        inside = hosts.of("main", setting.work)
        try:
            pid = await inside.spawn("agent", ["cat"], cwd="/", env={"PATH": os.defpath})
            agent = psutil.Process(await inside.outer_pid(pid))
            assert await eventually(lambda: dialer.leases, "the first poll") == {7200}
            silent = [agent.parent(), psutil.Process(outer.info.pid)]
            with monkeypatch.context() as patch:
                patch.setattr(sandbox.Sandbox, "_link_has_held", noting)
                patch.setattr(outer, "stop", stop := AsyncMock())
                patch.setattr(sandbox, "_POLL_TIMEOUT", 0.1)
                patch.setattr(sandbox, "_MAX_FAILURES", 2)
                patch.setattr(requests, "PING_TIMEOUT", 0.1)
                for process in silent:
                    process.suspend()
                try:
                    await eventually(lambda: len(looks) > 3, "some polls to fail")
                finally:
                    for process in silent:
                        process.resume()
            stop.assert_not_called()
            assert [launch.alive for launch in await inside.launches()] == [True]

            findings = await check_on_machine(config, outer, "main")
            assert any("Its sandbox starts" in finding.text for finding in findings)

            spec = {"name": "web", "program": "sh", "args": ["-c", GRACEFUL], "pty": False}
            spec |= {"cwd": str(setting.work), "ready": {"log": "up"}}
            await inside.request("service.start", workspace="w", spec=spec, environment={})
        finally:
            await hosts.close(stop=False)
            await stop_host(dialer.state_dir)
    assert (setting.work / "had-grace").exists()
