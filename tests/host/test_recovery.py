"""What survives the death of a gateway, and what is cleared up after the death of a host."""

import asyncio
import shutil
import signal
import sys

import psutil
import pytest

from gateway.host import ownership, tree
from gateway.host.records import Record, load_records
from gateway.hosts import supervision
from gateway.hosts.client import (
    Exit,
    HostUnavailable,
    LaunchInfo,
    StaleController,
    stop_everything,
)
from gateway.testing import eventually
from tests.host.hosts import (
    ENV,
    STUBBORN,
    TIMEOUT,
    alive,
    crash_host,
    drain,
    gone,
    lines,
    pids,
    shell,
)

LOST = Exit(None, None, "", "lost")


async def test_an_agent_outlives_a_killed_gateway_and_its_output_arrives_once(hosts):
    gateway = f"""
import asyncio, os, signal, sys
from gateway.hosts.client import HostClient
async def main():
    client = HostClient(sys.argv[1], controller=True)
    await client.spawn("a", ["sh", "-c", "echo $$; exec cat"], cwd="/", env={ENV!r})
    await client.write("a", 1, b"one\\ntwo\\n")
    os.killpg(0, signal.SIGKILL)
asyncio.run(main())
"""
    old = hosts.process(sys.executable, "-c", gateway, str(hosts.state_dir), start_new_session=True)
    await gone(old.pid)

    client = hosts.client(controller=True, start=False)
    await client.write("a", 1, b"one\ntwo\n")
    await client.write("a", 2, b"three\n")
    pid, *echoed = await lines(client, "a", 4)
    assert echoed == ["one", "two", "three"]
    assert await client.launches() == [LaunchInfo("a", int(pid), alive=True)]


async def test_only_the_newest_gateway_controls_agents_but_admitted_work_finishes(hosts):
    old, new = hosts.client(controller=True), hosts.client(controller=True)
    pid = await shell(old, "a", "cat")
    admitted = asyncio.create_task(old.read("a", 0, wait=TIMEOUT))
    await asyncio.sleep(0)
    await old.ping()
    await new.ping()

    for request in (old.write("a", 9, b"stale\n"), old.stop("a"), old.forget("a"), old.shutdown()):
        with pytest.raises(StaleController):
            await request
    with pytest.raises(StaleController):
        await shell(old, "b", "cat")
    await new.write("a", 1, b"fresh\n")
    assert (await admitted).data == b"fresh\n"
    assert await old.launches() == [LaunchInfo("a", pid, alive=True)]


async def test_a_displaced_gateway_stays_displaced_under_the_next_host(hosts):
    old, new = hosts.client(controller=True), hosts.client(controller=True)
    await old.ping()
    await crash_host(new)

    with pytest.raises(StaleController):
        await shell(old, "a", "cat")
    assert alive(await shell(new, "a", "cat"))


async def test_the_marker_is_on_disk_before_the_child_starts(hosts, client):
    script = f'grep -q "${tree.MARKER}" "$1"/launches/*/record.jsonl'
    await shell(client, "a", script, hosts.files)

    assert (await drain(client, "a"))[1].code == 0


async def test_the_next_host_ends_survivors_before_it_reports_the_launch_lost(client):
    # The root sheds its environment, so that only its recorded pid gives it away.
    root = await shell(client, "a", 'sh -c "$1" & exec env -i sh -c "$1"', STUBBORN)
    family = await pids(client, "a", 2)
    await shell(client, "done", "echo bye; exit 7")
    await drain(client, "done")
    await crash_host(client)
    assert all(map(alive, family))

    data, exit = await drain(client, "a")
    assert ([int(line) for line in data.split()], exit) == (family, LOST)
    assert not any(map(alive, family))
    assert await drain(client, "done") == (b"bye\n", Exit(7, None, "", "exited"))
    assert LaunchInfo("a", root, alive=False) in await client.launches()


async def test_a_lost_launch_is_neither_started_nor_prompted_again(hosts, client):
    received = hosts.directory / "received"
    script = 'echo started >> "$1"; echo ready; exec cat >> "$1"'
    pid = await shell(client, "a", script, received)
    await lines(client, "a", 1)
    await crash_host(client)

    assert await shell(client, "a", script, received) == pid
    await client.write("a", 1, b"prompt\n")
    assert await drain(client, "a") == (b"ready\n", LOST)
    assert received.read_text() == "started\n"


async def test_an_unreadable_record_hides_neither_its_tree_nor_other_launches(hosts, client):
    pid = await client.spawn("spoilt", ["sleep", "600"], cwd="/", env=ENV)
    [spoilt] = hosts.files.glob("launches/*/record.jsonl")
    await shell(client, "sound", "cat")
    await crash_host(client)
    spoilt.write_bytes(b"\xff{")

    assert [launch.id for launch in await client.launches()] == ["sound"]
    await gone(pid)


async def test_a_recorded_pid_that_another_process_now_has_is_left_alone(hosts, client):
    await shell(client, "a", "cat")
    await crash_host(client)
    stranger = hosts.process("sleep", "600", start_new_session=True)
    [record] = load_records(hosts.state_dir)
    record.note_start(stranger.pid, psutil.Process(stranger.pid).create_time() - 1)
    assert Record.load(record.directory).pid == stranger.pid

    assert (await drain(client, "a"))[1] == LOST
    assert alive(stranger.pid)


async def test_a_copy_of_the_state_directory_leaves_the_originals_agents_alone(hosts, client):
    pid = await shell(client, "a", "cat")
    copy = hosts.directory / "copy"
    shutil.copytree(hosts.state_dir, copy, ignore=shutil.ignore_patterns("*.sock"))

    await stop_everything(copy)
    assert alive(pid)


async def test_stopping_everything_ends_the_orphans_of_a_dead_host_and_starts_none(hosts, client):
    await shell(client, "a", STUBBORN)
    [pid] = await pids(client, "a")
    await crash_host(client)

    await stop_everything(hosts.state_dir)
    assert not alive(pid)
    assert hosts.log.count("serving") == 1


async def test_stopping_everything_needs_no_socket_and_wakes_a_suspended_host(hosts, client):
    pid = await shell(client, "a", "cat")
    host = psutil.Process(client.info.pid)
    hosts.socket.unlink()
    host.suspend()

    await stop_everything(hosts.state_dir)
    assert not alive(host.pid) and not alive(pid)
    assert "shutting down" in hosts.log


async def test_stopping_everything_kills_a_host_that_will_not_go(hosts, monkeypatch):
    host = await hosts.host(stop_grace=600)
    client = hosts.client()
    await shell(client, "a", STUBBORN)
    [pid] = await pids(client, "a")
    monkeypatch.setattr(supervision, "EXIT_TIMEOUT", 1)

    await stop_everything(hosts.state_dir)
    assert host.wait() == -signal.SIGKILL
    assert not alive(pid)


async def test_a_host_of_another_build_serves_until_it_is_replaced(hosts):
    old = await hosts.host(prelude="import gateway.host.identity as i; i.build_id = lambda: 'old'")
    client = hosts.client(controller=True)
    pid = await shell(client, "a", "echo kept; exec cat")
    await lines(client, "a", 1)
    assert client.info.build == "old"

    await client.replace()

    assert client.info.build != "old"
    assert old.poll() == 0
    assert not alive(pid)
    assert await drain(client, "a") == (b"kept\n", Exit(None, signal.SIGTERM, "", "shutdown"))
    assert alive(await shell(client, "resumed", "cat"))


async def test_a_replacement_that_cannot_start_says_why_and_loses_nothing(
    hosts, client, monkeypatch
):
    await shell(client, "a", "echo kept")
    await drain(client, "a")
    (hosts.directory / "psutil.py").write_text("raise ImportError('half an upgrade')")
    monkeypatch.setenv("PYTHONPATH", str(hosts.directory))

    with pytest.raises(HostUnavailable, match=r"failed to start.*half an upgrade"):
        await client.replace()

    monkeypatch.undo()
    assert await lines(client, "a", 1) == ["kept"]


async def test_no_replacement_starts_while_the_old_host_lingers(hosts, monkeypatch):
    old = await hosts.host(stop_grace=600)
    client = hosts.client(controller=True)
    await shell(client, "a", STUBBORN)
    await pids(client, "a")

    with monkeypatch.context() as patch:
        patch.setattr(supervision, "EXIT_TIMEOUT", 0.1)
        with pytest.raises(HostUnavailable, match=rf"pid {old.pid}\) is still running"):
            await client.replace()

    await eventually(lambda: "shutting down" in hosts.log)
    assert ownership.live_hosts(hosts.state_dir) == [old.pid]
    assert "already has a host" not in hosts.log
