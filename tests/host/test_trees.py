"""Ending a child means ending all that it started, and nothing else."""

import asyncio
import os
import select
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gateway.host import tree
from gateway.hosts.client import CompletedProcess, Exit, HostError, SpawnFailed
from gateway.testing import eventually
from tests.host.hosts import ENV, STUBBORN, alive, drain, gone, lines, pids, python, shell

# Starts a stubborn process for each way of slipping from view, then waits for a line of input.
FAMILY = f"""
import os, subprocess
stubborn = ["sh", "-c", {STUBBORN!r}]
orphaned = ["sh", "-c", '"$@" &', "sh", *stubborn]
unmarked = dict(PATH=os.environ["PATH"])
subprocess.Popen(stubborn)
subprocess.Popen(stubborn, start_new_session=True, env=unmarked)
subprocess.run(orphaned, start_new_session=True)
subprocess.run(orphaned, process_group=0, env=unmarked)
input()
"""

# Makes the host's signals to a process vanish while a file named for its pid exists.
SHIELD = """
import os, sys
def shielded(send):
    return lambda pid, signum: os.path.exists(f"{sys.argv[1]}/{pid}") or send(pid, signum)
os.kill, os.killpg = shielded(os.kill), shielded(os.killpg)
from gateway.host import children, tree
tree.KILL_GRACE = children.EXIT_TIMEOUT = 0.3
"""


async def test_every_child_leads_its_own_session_and_group(client):
    pid = await shell(client, "a", "cat")
    argv = [sys.executable, "-c", "import os; print(os.getpid() == os.getpgrp() == os.getsid(0))"]

    assert os.getpgid(pid) == os.getsid(pid) == pid
    assert (await client.run(argv, cwd="/", env=ENV, timeout=30)).stdout == "True\n"


async def test_stopping_ends_descendants_however_they_hide(hosts):
    await hosts.host(stop_grace=0.2)
    client = hosts.client()
    bystander = await shell(client, "bystander", "cat")
    await python(client, "a", FAMILY)
    family = await pids(client, "a", 4)

    assert await client.stop("a") == Exit(None, signal.SIGTERM, "", "stopped")
    assert not any(map(alive, family))
    assert alive(bystander)


async def test_descendants_that_outlive_the_root_are_ended_before_its_exit_is_shown(hosts, client):
    await python(client, "a", FAMILY.replace("start_new_session=True, env=unmarked", "env={}"))
    family = await pids(client, "a", 4)
    await client.write("a", 1, b"\n")

    assert (await drain(client, "a"))[1] == Exit(0, None, "", "exited")
    assert not any(map(alive, family))
    assert "outlived their root" in hosts.log


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows such a process as a zombie")
async def test_a_process_whose_main_thread_has_ended_is_still_stopped(client):
    program = """
import ctypes, threading
threading.Thread(target=input).start()
ctypes.CDLL(None).pthread_exit(None)
"""
    root = psutil.Process(await python(client, "a", program))
    await eventually(lambda: root.status() == psutil.STATUS_ZOMBIE)

    assert (await client.stop("a")).signal == signal.SIGTERM


@pytest.mark.skipif(sys.platform != "linux", reason="macOS hides the environment of a shell")
def test_a_process_is_known_by_its_marker_in_the_middle_of_an_exec(hosts):
    # The more arguments, the longer the kernel takes to lay out the new program's environment.
    argv = ["sh", "-c", 'read go; exec sh -c "echo done; read end" "$@"', *"x" * 20_000]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    for _ in range(10):
        process = hosts.process(*argv, env=ENV | {tree.MARKER: "ours"}, **pipes)
        process.stdin.write(b"\n")
        while not select.select([process.stdout], [], [], 0)[0]:
            assert tree.Snapshot({process.pid}).by_marker["ours"]


def test_a_snapshot_leaves_out_the_kernels_threads_and_no_program(hosts, tmp_path):
    (program := tmp_path / "a) b c d e f g").symlink_to("/bin/sh")  # As if its name ended early.
    child = psutil.Process(hosts.process(str(program), stdin=subprocess.PIPE, env={}).pid)
    threads = {p for p in psutil.process_iter(["name"]) if p.info["name"] == "kthreadd"}

    found = tree.Snapshot().processes
    assert child in found and not threads & found


async def test_the_grace_lets_a_whole_tree_clean_up_and_ends_when_it_has(hosts):
    await hosts.host(stop_grace=600)
    client = hosts.client()
    program = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.write(1, b"ready\\n")
signal.sigwait([signal.SIGTERM])
time.sleep(0.1)
os.write(1, b"again\\n" if signal.sigpending() else b"saved\\n")
"""
    await python(client, "a", program)
    await lines(client, "a", 2)

    assert await client.stop("a") == Exit(0, None, "", "stopped")
    assert await lines(client, "a", 4) == ["ready", "ready", "saved", "saved"]


async def test_a_stubborn_root_is_killed_only_after_the_grace_and_stops_share_one_exit(hosts):
    await hosts.host(stop_grace=0.3)
    client = hosts.client()
    await shell(client, "a", STUBBORN)
    await pids(client, "a")

    began = time.monotonic()
    exits = await asyncio.gather(client.stop("a"), client.stop("a"))

    assert time.monotonic() - began >= 0.3
    assert {*exits, await client.stop("a")} == {Exit(None, signal.SIGKILL, "", "stopped")}


async def test_teardown_signals_one_by_one_when_the_group_cannot_be(hosts):
    await hosts.host(
        prelude="import os\ndef refuse(*_): raise PermissionError\nos.killpg = refuse",
        stop_grace=600,
    )
    client = hosts.client()
    await shell(client, "a", "sleep 600 & echo $!; wait")
    [child] = await pids(client, "a")

    assert (await client.stop("a")).survivors == ()
    assert not alive(child)


async def test_teardown_goes_on_when_processes_cannot_be_listed(hosts):
    await hosts.host(prelude="import psutil\ndef fail(): raise OSError\npsutil.pids = fail")
    client = hosts.client()
    await shell(client, "a", "sleep 600 & echo $!; wait")
    [child] = await pids(client, "a")

    assert (await client.stop("a")).signal == signal.SIGTERM
    await gone(child)
    assert "cannot list processes" in hosts.log


async def test_a_tree_that_has_exited_is_not_signalled_again(hosts):
    await hosts.host(
        prelude="import os, sys\nsys.addaudithook(lambda event, args: "
        "event.startswith('os.kill') and args[1] and os.write(2, b'sent %d\\n' % args[1]))"
    )
    client = hosts.client()
    await shell(client, "ended", "true")
    await drain(client, "ended")
    await client.spawn("polite", ["cat"], cwd="/", env=ENV)
    await client.stop("polite")
    await client.stop("ended")
    await client.shutdown()

    assert [line for line in hosts.log.splitlines() if line.startswith("sent")] == ["sent 15"]


async def test_a_survivor_of_kill_is_named_and_stays_registered_for_another_try(hosts):
    await hosts.host(prelude=SHIELD, stop_grace=0.05)
    client = hosts.client()
    pid = await client.spawn("a", ["sleep", "600"], cwd="/", env=ENV)
    shield = hosts.state_dir / str(pid)
    shield.touch()

    assert await client.stop("a") == Exit(None, None, "", "stopped", survivors=(pid,))
    assert (await client.read("a", 0)).exit.survivors == (pid,)
    with pytest.raises(HostError, match=f"pid {pid}"):
        await client.forget("a")
    assert (await client.launches())[0].alive

    shield.unlink()
    # The root's real exit comes too late to change what was published.
    assert await client.stop("a") == Exit(None, None, "", "stopped")
    assert not alive(pid)


async def test_shutdown_tries_every_tree_reports_all_failures_and_can_be_repeated(hosts):
    host = await hosts.host(prelude=SHIELD, stop_grace=0.05)
    client = hosts.client()
    a, b, c = [await client.spawn(name, ["sleep", "600"], cwd="/", env=ENV) for name in "abc"]
    for pid in (a, c):
        (hosts.state_dir / str(pid)).touch()

    host.terminate()
    await gone(host.pid)

    assert host.wait() == 1
    assert not alive(b)
    assert f"after SIGKILL: pid {min(a, c)}, {max(a, c)}" in hosts.log
    await client.shutdown()
    assert not alive(a) and not alive(c)


async def test_a_gateway_that_an_agent_started_is_spared_with_its_children(hosts, client):
    gateway = """
import os, subprocess, time
from gateway.host.tree import leave_tree
leave_tree()
child = subprocess.Popen(["sleep", "600"], env={"PATH": os.environ["PATH"]})
os.write(1, b"%d\\n%d\\n" % (os.getpid(), child.pid))
time.sleep(600)
"""
    agent = await shell(client, "a", '"$1" -c "$2" & wait', sys.executable, gateway)
    spared = await pids(client, "a", 2)
    for pid in spared:
        hosts.adopt(pid)
    assert psutil.Process(spared[0]).ppid() == agent

    assert (await client.stop("a")).survivors == ()
    await client.shutdown()
    assert not alive(agent)
    assert all(map(alive, spared))


async def test_a_host_that_an_agent_started_is_spared(hosts, client):
    inner = hosts.directory / "inner"
    await shell(client, "a", '"$1" -m gateway.host "$2" & echo $!; wait', sys.executable, inner)
    [pid] = await pids(client, "a")
    hosts.adopt(pid)
    await eventually((inner / "host" / "claims" / str(pid)).exists)

    await client.stop("a")
    assert psutil.Process(pid).environ()[tree.MARKER].startswith(tree.LEFT)
    assert alive(pid)


async def test_a_command_gets_its_input_and_returns_its_outputs_and_code(client):
    argv = ["sh", "-c", "cat; echo oops >&2; exit 4"]
    result = await client.run(argv, cwd="/", env=ENV, timeout=30, stdin="é".encode() * 100_000)

    assert result == CompletedProcess(4, "é" * 100_000, "oops\n", timed_out=False)
    with pytest.raises(SpawnFailed, match="no-such-program"):
        await client.run(["no-such-program"], cwd="/", env=ENV, timeout=30)


async def test_only_the_end_of_a_commands_output_is_kept(client):
    argv = ["sh", "-c", "head -c 5000000 /dev/zero; echo end"]
    result = await client.run(argv, cwd="/", env=ENV, timeout=30)

    assert len(result.stdout) == 1 << 20
    assert result.stdout.endswith("end\n")


async def test_a_command_leaves_nothing_behind_when_it_ends_or_times_out(client):
    ended, late = await asyncio.gather(
        client.run(["sh", "-c", "trap '' TERM; sleep 600 & echo $!"], cwd="/", env=ENV, timeout=30),
        client.run(["sleep", "600"], cwd="/", env=ENV, timeout=0.05),
    )

    assert (ended.code, ended.timed_out) == (0, False)
    assert not alive(int(ended.stdout))
    assert late == CompletedProcess(-signal.SIGTERM, "", "", timed_out=True)
