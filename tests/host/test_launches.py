"""Spawning, input, output and exits."""

import asyncio
import os
import signal

import psutil
import pytest

from gateway.host import tree
from gateway.hosts.client import Exit, HostError, LaunchInfo, Output, SpawnFailed, UnknownLaunch
from gateway.testing import eventually
from tests.host.hosts import ENV, TIMEOUT, alive, drain, lines, python, shell

MIB = 1 << 20


async def test_a_child_gets_exactly_the_given_directory_and_environment(hosts, client):
    await client.spawn("env", ["/usr/bin/env"], cwd="/", env={"API_KEY": "s3cret-value"})
    await client.spawn("pwd", ["pwd"], cwd=str(hosts.directory), env=ENV)

    names = {line.partition("=")[0] for line in await lines(client, "env", 2)}
    assert names == {"API_KEY", tree.MARKER}
    assert await lines(client, "pwd", 1) == [str(hosts.directory.resolve())]


async def test_the_environment_and_command_line_never_reach_the_disk(hosts, client):
    await client.spawn("a", ["true", "s3cret"], cwd="/", env={**ENV, "API_KEY": "s3cret"})
    await drain(client, "a")

    files = [path for path in hosts.state_dir.rglob("*") if path.is_file()]
    assert any(path.name == "record.jsonl" for path in files)
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


async def test_a_launch_id_starts_one_process_even_after_its_exit(hosts, client):
    starts = hosts.directory / "starts"
    script = 'echo $$ >> "$1"; read line'
    first, second = await asyncio.gather(*(shell(client, "../a", script, starts) for _ in "12"))
    await client.write("../a", 1, b"\n")
    await drain(client, "../a")

    assert first == second == await shell(client, "../a", script, starts)
    assert starts.read_text() == f"{first}\n"


async def test_a_failed_spawn_names_its_cause_and_leaves_the_id_free(hosts, client):
    with pytest.raises(SpawnFailed, match="'no-such-program': No such file"):
        await client.spawn("a", ["no-such-program"], cwd="/", env=ENV)
    with pytest.raises(SpawnFailed, match="working directory '/no/such/place'"):
        await client.spawn("a", ["cat"], cwd="/no/such/place", env=ENV)
    with pytest.raises(SpawnFailed, match="null byte"):
        await client.spawn("a", ["cat", "\0"], cwd="/", env=ENV)
    assert await client.launches() == []
    assert not any((hosts.files / "launches").iterdir())

    pid = await shell(client, "a", "cat")
    assert await client.launches() == [LaunchInfo("a", pid, alive=True)]


async def test_input_is_taken_once_per_key_and_only_as_whole_lines(client):
    await shell(client, "a", "cat")
    await client.write("a", 0, b"zero\n")
    await client.write("a", 2, b"two\n")
    await client.write("a", 2, b"two again\n")
    await client.write("a", 1, b"late\n")
    with pytest.raises(HostError, match="newline"):
        await client.write("a", 3, b"half a li")
    await client.write("a", 3, b"three\n")

    assert await lines(client, "a", 3) == ["zero", "two", "three"]


async def test_input_to_a_closed_or_ended_child_is_harmless(client):
    await shell(client, "a", "exec <&-; echo closed; exec sleep 600")
    await lines(client, "a", 1)
    await client.write("a", 1, b"anyone?\n")
    assert (await client.stop("a")).signal == signal.SIGTERM
    await client.write("a", 2, b"anyone?\n")


async def test_a_child_that_does_not_read_blocks_nobody_and_loses_no_input(hosts, client):
    gate = hosts.directory / "gate"
    os.mkfifo(gate)
    await shell(client, "deaf", 'read go < "$1"; head -n 3 | wc -c', gate)
    await shell(client, "other", "cat")
    line = b"x" * (7 * MIB - 1) + b"\n"
    await client.write("deaf", 1, line)
    await client.write("deaf", 2, line)

    with pytest.raises(HostError) as refusal:
        await client.write("deaf", 3, line)
    assert refusal.value.code == "input_full"
    await client.write("other", 1, b"still here\n")
    assert await lines(client, "other", 1) == ["still here"]

    await client.write("deaf", 3, b"short\n")
    await asyncio.to_thread(gate.write_text, "go\n")
    assert int((await drain(client, "deaf"))[0]) == 14 * MIB + 6


async def test_a_read_waits_for_output_and_can_be_repeated_from_any_offset(client):
    await shell(client, "a", "cat")
    assert await client.read("a", 0, wait=0.01) == Output(b"", 0, None)

    waiting = asyncio.create_task(client.read("a", 0, wait=TIMEOUT))
    await client.write("a", 1, b"hello\n")
    assert await waiting == Output(b"hello\n", 6, None)
    assert await client.read("a", 3) == Output(b"lo\n", 6, None)
    with pytest.raises(HostError, match="ends at 6"):
        await client.read("a", 7)


async def test_a_16_mib_line_arrives_whole_and_before_the_exit(client):
    await python(client, "a", f"print('x' * {16 * MIB})")

    async def exited():
        return not (await client.launches())[0].alive

    await eventually(exited, "the exit")

    first = await client.read("a", 0)
    assert 0 < len(first.data) <= MIB
    assert first.exit is None
    assert await drain(client, "a") == (b"x" * 16 * MIB + b"\n", Exit(0, None, "", "exited"))
    with pytest.raises(HostError, match="trimmed"):
        await client.read("a", 0)


async def test_a_full_spool_holds_the_child_back_until_it_is_trimmed(hosts):
    await hosts.host(spool_limit=2 * MIB)
    client = hosts.client()

    def spooled() -> int:
        return sum(path.stat().st_size for path in hosts.files.glob("launches/*/*.out"))

    pid = await python(client, "a", "for n in range(2000): print(f'{n:4999}')")
    await eventually(lambda: spooled() >= 2 * MIB)
    await eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_SLEEPING)
    await client.ping()
    assert spooled() < 2.1 * MIB

    data, _ = await drain(client, "a")
    assert [int(line) for line in data.splitlines()] == list(range(2000))
    assert spooled() < 2.2 * MIB


async def test_a_full_disk_loses_no_output_and_recovers(hosts):
    host = await hosts.host(
        prelude="""
import resource, signal
limit = lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
limit(100_000)
signal.signal(signal.SIGUSR1, lambda *_: limit(resource.RLIM_INFINITY))
"""
    )
    client = hosts.client()
    await python(client, "a", "for n in range(1000): print(f'{n:499}')")
    await eventually(lambda: "holding output" in hosts.log)
    assert (await client.read("a", 100_000, wait=TIMEOUT)).data

    host.send_signal(signal.SIGUSR1)

    data, exit = await drain(client, "a")
    assert [int(line) for line in data.splitlines()] == list(range(1000))
    assert exit.code == 0
    assert next(hosts.files.glob("launches/*/*.out")).read_bytes() == data


async def test_an_exit_carries_the_code_or_signal_and_the_end_of_stderr(client):
    await python(client, "a", "import os; os.write(2, ('é' * 20000 + '!').encode()); os._exit(3)")
    await shell(client, "b", "kill -KILL $$")

    assert (await drain(client, "a"))[1] == Exit(3, None, "é" * 7999 + "!", "exited")
    assert (await drain(client, "b"))[1] == Exit(None, signal.SIGKILL, "", "exited")


async def test_an_agent_that_survives_an_interrupt_takes_more_input(client):
    program = """
import signal
signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
print("ready")
print(input())
input()
"""
    pid = await python(client, "a", program)
    await lines(client, "a", 1)
    os.kill(pid, signal.SIGINT)
    await client.write("a", 1, b"next\n")

    assert set(await lines(client, "a", 3)) == {"ready", "interrupted", "next"}
    assert await client.launches() == [LaunchInfo("a", pid, alive=True)]


async def test_forgetting_shows_readers_the_exit_and_then_removes_everything(hosts, client):
    pid = await shell(client, "a", "cat")
    output, *_ = await asyncio.gather(
        client.read("a", 0, wait=TIMEOUT), client.forget("a"), client.forget("a")
    )

    assert output.exit.cause == "stopped"
    assert not alive(pid)
    assert not any((hosts.files / "launches").iterdir())
    assert await client.stop("a") is None
    with pytest.raises(UnknownLaunch):
        await client.read("a", 0)
    with pytest.raises(UnknownLaunch):
        await client.write("a", 1, b"\n")


async def test_many_children_need_no_threads_and_no_generous_descriptor_limit(hosts):
    host = await hosts.host(
        prelude="import resource as r\n"
        "r.setrlimit(r.RLIMIT_NOFILE, (64, r.getrlimit(r.RLIMIT_NOFILE)[1]))"
    )
    client = hosts.client()
    names = [str(number) for number in range(300)]
    children = await asyncio.gather(*(client.spawn(n, ["cat"], cwd="/", env=ENV) for n in names))
    await asyncio.gather(*(client.write(name, 1, f"{name}\n".encode()) for name in names))

    assert [(await lines(client, name, 1))[0] for name in names] == names
    assert psutil.Process(host.pid).num_threads() <= 5
    await client.shutdown()
    assert not any(map(alive, children))
    assert "Traceback" not in hosts.log
