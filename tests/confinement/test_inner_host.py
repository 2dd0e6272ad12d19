"""A sandbox and the host in it, without a gateway and with short timers."""

import asyncio
import contextlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from gateway.base.events import EventBus
from gateway.config.checking import check
from gateway.config.model import LiveConfig
from gateway.host import wire
from gateway.host.requests import shutting_down
from gateway.hosts import connection
from gateway.hosts.client import HostClient, HostError, stop_everything
from gateway.hosts.sandboxed import SandboxClient
from gateway.plugins.loader import Plugins
from gateway.sandboxes import activity, sandbox
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.notices import Notice
from gateway.testing import eventually
from tests.support.confinement import SRT, require_runtime


class Setting:
    def __init__(self, root):
        self.root, self.work = root, root / "work"
        for name in ("home", "work", "etc"):
            (root / name).mkdir()
        self.config = LiveConfig(self.config_with("main"))
        self.bus, self.notices = EventBus(), []
        self.bus.listen(Notice, self.notices.append)

    def config_with(self, name):
        agent = {"backend": "claude", "workspace": str(self.work), "confine": True}
        source = {"state_dir": str(self.root / "state"), "agents": {name: agent}}
        return check(self.root / "etc" / "gateway.toml", source, Plugins())

    @contextlib.asynccontextmanager
    async def hosts(self):
        async with HostClient(self.root / "state", controller=True) as own:
            hosts = Hosts(self.config, own, self.bus)
            await hosts.recover()
            try:
                yield hosts
            finally:
                await hosts.close(stop=False)


@pytest.fixture
async def setting(tmp_path, monkeypatch):
    require_runtime()
    path = f"{SRT.parent}:{Path(shutil.which('node')).parent}:{os.defpath}"
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sandbox, "_POLL", 0.05)
    monkeypatch.setattr(sandbox, "_LINGER", 0)
    yield Setting(tmp_path)
    await stop_everything(tmp_path / "state")


async def test_a_request_is_served_whenever_it_meets_a_sandbox_that_is_ending(setting):
    async with setting.hosts() as hosts:
        workspace = hosts.workspace("main", setting.work)
        for pause in (0, 0.05, 0.08, 0.11, 0.2):
            done = await workspace.run(["sh", "-c", "echo x >> count"], timeout=30)
            assert done.code == 0
            await asyncio.sleep(pause)
        await eventually(lambda: not hosts.sandboxes, "the sandbox to end")
        assert await hosts.own.launches() == []
    assert (setting.work / "count").read_text() == "x\n" * 5


async def test_a_command_of_an_earlier_gateway_keeps_its_sandbox(setting, monkeypatch):
    script = "touch begun; until [ -e go ]; do sleep 0.02; done; touch done"
    async with setting.hosts() as hosts:
        running = hosts.workspace("main", setting.work).run(["sh", "-c", script], timeout=60)
        task = asyncio.create_task(running)
        await eventually((setting.work / "begun").exists, "the command to begin")
    with pytest.raises(ConnectionError):
        await task

    answers, is_busy = [], activity.is_busy

    async def noting(inside):
        answers.append(await is_busy(inside))
        return answers[-1]

    monkeypatch.setattr(activity, "is_busy", noting)
    async with setting.hosts() as hosts:
        await eventually(lambda: answers, "a look at whether it is idle")
        (setting.work / "go").touch()
        await eventually(lambda: not hosts.sandboxes, "the sandbox to end")
    assert answers[0]
    assert (setting.work / "done").exists()


async def test_a_frozen_host_is_ended_and_its_launch_reported_lost(setting, monkeypatch):
    async with setting.hosts() as hosts:
        inside = hosts.of("main", setting.work)
        pid = await inside.spawn("agent", ["cat"], cwd="/", env={"PATH": os.defpath})
        agent = psutil.Process(await inside.outer_pid(pid))
        host = agent.parent()
        assert "--sandboxed" in host.cmdline()
        with monkeypatch.context() as patch:
            patch.setattr(sandbox, "_POLL_TIMEOUT", 0.1)
            patch.setattr(sandbox, "_MAX_FAILURES", 2)
            host.suspend()
            await eventually(lambda: not agent.is_running(), "the sandbox to be ended")

        assert (await inside.read("agent", 0, wait=30)).exit.cause == "lost"


async def test_output_that_cannot_be_saved_is_reported_as_at_the_outer_host(setting):
    async with setting.hosts() as hosts:
        inside = hosts.of("main", setting.work)
        launch = hosts.new_launch_id(inside)
        for name in (launch, "another-hosts-launch"):
            await inside.spawn(name, ["cat"], cwd="/", env={"PATH": os.defpath})
        shutil.rmtree(inside.plan.host_folder(setting.root / "state") / "host" / "launches")
        for name in ("another-hosts-launch", launch):
            await inside.write(name, 1, b"words\n")
            await inside.read(name, 0, wait=30)

        errors = await eventually(hosts.spool_errors, "the error to be reported")
    assert errors == {launch: "No such file or directory"}


async def test_a_sandbox_is_started_again_once_the_outer_host_can(setting, monkeypatch):
    async with setting.hosts() as hosts:
        inside, spawn = hosts.of("main", setting.work), hosts.own.spawn
        await inside.spawn("agent", ["cat"], cwd="/", env={"PATH": os.defpath})
        started = asyncio.Event()

        async def refuse(*arguments, **options):
            monkeypatch.setattr(hosts.own, "spawn", accept)
            raise shutting_down()

        async def accept(*arguments, **options):
            started.set()
            return await spawn(*arguments, **options)

        monkeypatch.setattr(hosts.own, "spawn", refuse)
        await hosts.own.stop(inside.launch_id)
        await eventually(started.is_set, "a second attempt")
        await eventually(lambda: not hosts.sandboxes, "the sandbox to end")
    assert not setting.notices


async def test_a_sandbox_that_cannot_be_built_again_says_why(setting):
    async with setting.hosts() as hosts:
        inside = hosts.of("main", setting.work)
        await inside.spawn("agent", ["cat"], cwd="/", env={"PATH": os.defpath})
        setting.config.current = replace(setting.config.current, sandbox_runtimes={})
        await hosts.own.stop(inside.launch_id)
        await eventually(lambda: not hosts.sandboxes, "the sandbox to be given up")

        assert await inside.stop("agent") is None
        await inside.forget("agent")
    [notice] = setting.notices
    assert "any service" in notice.text and "no plugin that builds sandboxes" in notice.text


async def test_a_sandbox_that_keeps_ending_is_left_until_it_is_needed(setting, monkeypatch):
    monkeypatch.setattr(sandbox, "_LINGER", 600)

    async def crash():
        for launch in await hosts.own.launches():
            if launch.alive and inside.info:
                await hosts.own.stop(launch.id)
        return not hosts.sandboxes

    async with setting.hosts() as hosts:
        inside = hosts.of("main", setting.work)
        await inside.ping()
        await eventually(crash, "the sandbox to be given up")
        [notice] = setting.notices
        assert "keeps ending" in notice.text
        await inside.ping()


async def test_an_agent_that_leaves_the_config_is_not_let_out(setting):
    async with setting.hosts() as hosts:
        await hosts.workspace("main", setting.work).stat()
        setting.config.current = setting.config_with("renamed")

        with pytest.raises(ConnectionError, match="sandbox"):
            await hosts.workspace("main", setting.work).run(["touch", "ran"], timeout=30)
    assert not (setting.work / "ran").exists()


@pytest.mark.parametrize("reply", [{"id": [2]}, {"id": 2, "error": 5}])
async def test_a_malformed_reply_is_an_error_and_no_more(tmp_path, reply):
    async def serve(reader, writer):
        with contextlib.closing(writer):
            for header in ({"id": 1, "pid": 1, "protocol": 1, "build": "", "generation": 1}, reply):
                await wire.read_frame(reader)
                writer.write(wire.encode(header))

    socket = tmp_path / "s"
    async with await asyncio.start_unix_server(serve, socket), SandboxClient(socket) as client:
        with pytest.raises(HostError, match="lost during `run`"):
            await client.run(["true"], cwd="/", env={}, timeout=30)


async def test_replies_that_nobody_takes_do_not_pile_up_without_end():
    replies = connection._Replies("read")
    for _ in range(4):
        replies.add(wire.Frame({"more": True}, bytes(6 << 20)))

    assert len((await replies.take(1)).body) == 12 << 20
    with pytest.raises(wire.TooLarge):
        await replies.take(1)
