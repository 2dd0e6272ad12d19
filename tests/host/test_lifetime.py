"""When the host exits, and what it does first."""

import asyncio
import os
import signal
import sys

import pytest

from gateway.hosts.client import HostError, HostUnavailable
from gateway.testing import eventually
from tests.host.hosts import ENV, STUBBORN, TIMEOUT, alive, drain, gone, pids, shell

COUNTDOWN = 1.0


async def outwait_countdown() -> None:
    """There is no event for a timer that rightly does not fire."""
    await asyncio.sleep(COUNTDOWN * 1.5)


async def pose_as_gateway(hosts):
    """Introduce a process as the gateway, over a connection that then drops."""
    gateway = hosts.process("sleep", "600")
    raw = await hosts.dial()
    await raw.ask("hello", controller=gateway.pid)
    raw.writer.close()
    return gateway


async def test_an_unused_host_exits_and_removes_its_socket(hosts):
    host = hosts.process(
        sys.executable, "-m", "gateway.host", str(hosts.state_dir), "--idle-exit=0.05"
    )
    await gone(host.pid)

    assert host.wait() == 0
    assert not hosts.socket.exists()


async def test_a_countdown_of_zero_never_ends(hosts):
    host = await hosts.host(idle_exit=0, abandon_after=0)
    async with hosts.client(start=False) as client:
        await client.ping()
    async with hosts.client(start=False) as client:
        await shell(client, "a", "read line")
        await client.write("a", 1, b"\n")
        assert (await drain(client, "a"))[1].cause == "exited"
        assert client.info.pid == host.pid


async def test_a_connection_holds_the_host_open(hosts):
    host = await hosts.host(idle_exit=COUNTDOWN)
    async with hosts.client(start=False) as client:
        await client.ping()
        await outwait_countdown()
        assert alive(host.pid)
    await gone(host.pid)


async def test_a_live_agent_holds_the_host_open(hosts):
    host = await hosts.host(idle_exit=COUNTDOWN)
    async with hosts.client(start=False) as client:
        pid = await client.spawn("a", ["cat"], cwd="/", env=ENV)
    await outwait_countdown()
    assert alive(pid)

    os.kill(pid, signal.SIGTERM)
    await gone(host.pid)


async def test_a_disconnected_gateway_holds_the_host_open_while_it_lives(hosts):
    host = await hosts.host(idle_exit=COUNTDOWN)
    gateway = await pose_as_gateway(hosts)
    await outwait_countdown()
    assert alive(host.pid)

    gateway.kill()
    await gone(host.pid)
    assert not hosts.socket.exists()


async def test_a_persistent_launch_outlasts_the_gateways_absence(hosts):
    await hosts.host(abandon_after=0.05)
    async with hosts.client(start=False) as client:
        kept = await client.spawn("kept", ["cat"], cwd="/", env=ENV, persist=True)
        await gone(await client.spawn("agent", ["cat"], cwd="/", env=ENV))
        assert (await client.read("kept", 0)).exit is None
        assert alive(kept)


async def test_agents_are_stopped_once_the_gateway_has_been_gone_too_long(hosts):
    await hosts.host(abandon_after=0.05)
    gateway = await pose_as_gateway(hosts)
    client = hosts.client()
    await shell(client, "a", "cat")
    assert (await client.read("a", 0, wait=0.2)).exit is None

    gateway.kill()
    assert (await drain(client, "a"))[1].cause == "shutdown"


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_ends_the_host_and_all_children_despite_open_connections(hosts, signum):
    host = await hosts.host()
    client = hosts.client(start=False)
    started = hosts.directory / "started"
    agent = await shell(client, "a", "cat")
    argv = ["sh", "-c", f"echo $$ > '{started}'; exec sleep 600"]
    command = asyncio.create_task(client.run(argv, cwd="/", env=ENV, timeout=600))
    await eventually(lambda: started.exists() and started.read_text())
    await hosts.dial()

    host.send_signal(signum)
    await gone(host.pid)

    assert host.wait() == 0
    assert (await command).code == -signal.SIGTERM
    assert not alive(agent) and not alive(int(started.read_text()))
    assert not hosts.socket.exists()


async def test_shutdown_is_answered_first_refuses_new_work_and_awaits_the_cleanup(hosts):
    host = await hosts.host(stop_grace=600)
    client = hosts.client(start=False)
    await shell(client, "a", STUBBORN)
    [pid] = await pids(client, "a")

    await asyncio.gather(client.request("shutdown"), client.request("shutdown"))
    await eventually(lambda: "shutting down" in hosts.log)

    for request in (
        shell(client, "b", "cat"),
        client.write("a", 1, b"a new turn\n"),
        client.run(["true"], cwd="/", env=ENV, timeout=30),
    ):
        with pytest.raises(HostError, match="shutting down"):
            await request
    assert alive(host.pid)
    os.kill(pid, signal.SIGKILL)
    await gone(host.pid)
    assert hosts.log.count("shutting down") == 1


async def test_shutdown_tells_readers_and_brings_no_new_host(hosts, client):
    agent = await shell(client, "a", "cat")
    host = client.info.pid

    output, *_ = await asyncio.gather(
        client.read("a", 0, wait=TIMEOUT), client.shutdown(), client.shutdown()
    )
    assert output.exit.cause == "shutdown"
    assert not alive(host) and not alive(agent)

    await client.shutdown()
    with pytest.raises(HostUnavailable, match="no host is running"):
        await client.launches()


@pytest.mark.parametrize("limit", [0, 600])
async def test_a_lease_runs_from_the_disconnect_whatever_has_the_gateways_pid(hosts, limit):
    await hosts.host(abandon_after=limit)
    gateway = await hosts.dial()
    await gateway.ask("hello", controller=os.getpid(), lease=0.05)
    client = hosts.client()
    await shell(client, "a", "cat")
    assert (await client.read("a", 0, wait=0.2)).exit is None

    gateway.writer.close()
    assert (await drain(client, "a"))[1].cause == "shutdown"


async def test_a_lease_ends_with_the_next_gateways_hello(hosts):
    await hosts.host(abandon_after=0.05)
    await (await hosts.dial()).ask("hello", controller=os.getpid(), lease=600)
    gateway = await pose_as_gateway(hosts)
    client = hosts.client()
    await shell(client, "a", "cat")

    gateway.kill()
    assert (await drain(client, "a"))[1].cause == "shutdown"


async def test_a_partition_costs_no_service_and_nothing_that_is_unread(hosts):
    host = await hosts.host(idle_exit=COUNTDOWN)
    gateway = await hosts.dial()
    await gateway.ask("hello", controller=os.getpid(), lease=600)
    await gateway.ask("spawn", launch="a", argv=["sh", "-c", "echo done; exit 3"], cwd="/", env=ENV)
    spec = {"name": "job", "program": "cat", "cwd": "/", "pty": False}
    started = await gateway.ask(
        "service.start", workspace="w", spec=spec, environment=ENV, owner={"chat": 1}
    )
    gateway.writer.close()
    await outwait_countdown()
    assert alive(started["service"]["pid"])

    os.kill(started["service"]["pid"], signal.SIGKILL)
    await gone(host.pid)
    client = hosts.client()
    output, exit = await drain(client, "a")
    assert (output, exit.code, exit.cause) == (b"done\n", 3, "exited")
    [completion] = (await client.request("service.completions"))["completions"]
    assert completion["service"]["reason"].startswith("killed by signal 9")
