"""A machine that answers while its host does not. The bridge runs in this process."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from unittest.mock import AsyncMock, Mock

import psutil
import pytest

from gateway.base.tasks import Tasks
from gateway.config.machines import MachineSettings
from gateway.host.tree import is_alive
from gateway.hosts import connection, supervision
from gateway.hosts.errors import ConnectionLost
from gateway.hosts.remote import RemoteClient
from gateway.links import bridge, upkeep
from gateway.links.remote import reach
from gateway.machines import link as link_module
from gateway.machines.link import MachineLink
from gateway.testing import eventually

HUNG_HOST = """
import pathlib, signal, sys
from gateway.host import endpoint, ownership
signal.signal(signal.SIGTERM, signal.SIG_IGN)
state_dir = pathlib.Path(sys.argv[1])
held = ownership.take_lock(state_dir), endpoint.OwnEndpoint(state_dir)
ownership.write_pid_file(state_dir)
print(flush=True)
sys.stdin.read()
"""


class SocketStream:
    def __init__(self, reader, writer):
        self.reader, self.write, self.drain = reader, writer.write, writer.drain
        self._writer = writer

    async def close(self):
        self._writer.close()


@pytest.fixture
async def reach_machine(tmp_path):
    tasks = Tasks()

    async def open_stream(_):
        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        tasks.spawn(bridge.Bridge(tmp_path).serve(SocketStream(*ends[0])), "bridge")
        return SocketStream(*ends[1])

    yield partial(reach, open_stream, "test", "build")
    await tasks.close()
    await upkeep.stop_hosts(tmp_path)


@pytest.fixture
async def remote(reach_machine):
    async with reach_machine() as remote:
        yield remote


@pytest.fixture
def hung_host(remote):
    argv = [sys.executable, "-c", HUNG_HOST, remote.info.state_dir]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield psutil.Process(process.pid)


async def start_agent(remote):
    async with RemoteClient(remote, lease=60) as host:
        pid = await host.spawn("agent", ["sleep", "600"], cwd="/", env={"PATH": os.defpath})
        return psutil.Process(pid)


async def test_a_host_that_a_signal_has_stopped_is_woken(remote):
    agent = await start_agent(remote)
    agent.parent().suspend()
    async with RemoteClient(remote, lease=60) as host:
        assert [launch.alive for launch in await host.launches()] == [True]


async def test_a_host_that_hangs_is_replaced(remote, hung_host, monkeypatch):
    def connect(*arguments, **options):
        monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 0.1 if is_alive(hung_host) else 15)
        return connect_as_usual(*arguments, **options)

    connect_as_usual = connection.connect
    monkeypatch.setattr(connection, "connect", connect)
    async with RemoteClient(remote, lease=60) as host:
        assert (await host.ping()).pid != hung_host.pid
    assert not is_alive(hung_host)


async def test_a_stop_ends_a_host_that_hangs(remote, hung_host, monkeypatch):
    monkeypatch.setattr(connection, "HELLO_TIMEOUT", 0.1)
    monkeypatch.setattr(supervision, "EXIT_TIMEOUT", 1)
    await remote.stop_host()
    assert not is_alive(hung_host)


async def test_no_agent_of_a_deleted_state_directory_works_on_unseen(remote):
    agent = await start_agent(remote)
    shutil.rmtree(remote.info.state_dir)
    async with RemoteClient(remote, lease=60) as host:
        assert await host.launches() == []
    assert not is_alive(agent)


async def test_a_host_that_keeps_hanging_up_is_out_of_reach(reach_machine, monkeypatch):
    monkeypatch.setattr(link_module, "_PING_EVERY", 0.01)
    monkeypatch.setattr(link_module, "_GRACE", 0.1)
    config, tasks = Mock(), Tasks()
    config.current.machines = {"build": MachineSettings()}
    link = MachineLink("build", config, lambda: None)
    monkeypatch.setattr(link.host, "request", ping := AsyncMock(return_value={}))
    link.expect()
    tasks.spawn(link.run(reach_machine, AsyncMock()), "link")
    try:
        assert await link.back(30)
        ping.side_effect = ConnectionLost("ping")
        await eventually(lambda: link.status == "unreachable", "the loss to be told")
    finally:
        await tasks.close()
