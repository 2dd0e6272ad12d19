"""A process that was once seen in a tree is ended with it, however it has hidden since."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from gateway.host import descendants
from gateway.host.tree import ProcessScanner, Tree
from gateway.hosts.client import stop_everything
from gateway.testing import eventually
from tests.host.hosts import alive, crash_host, gone, pids, python, shell

OFTEN = "import gateway.host.descendants as d; d._INTERVAL = 0.02"

# Once its parent has gone, the grandchild leaves the session and clears its environment.
HIDES = """
import os, time
if os.fork() == 0:
    parent = os.getpid()
    if os.fork() == 0:
        os.write(1, b"%d\\n" % os.getpid())
        while os.getppid() == parent:
            time.sleep(0.01)
        os.setsid()
        os.execve("/bin/sleep", ["sleep", "600"], {})
time.sleep(600)
"""


async def seen(hosts, pid):
    def stored():
        path = hosts.files / "descendants.json"
        trees = json.loads(path.read_text()).values() if path.exists() else ()
        return any(pid == member for members in trees for member, _ in members)

    await eventually(stored, f"the host to see process {pid}")


async def hide(hosts, pid):
    hosts.adopt(pid)
    await seen(hosts, pid)
    process = psutil.Process(pid)
    process.parent().terminate()
    await eventually(lambda: process.cmdline() == ["sleep", "600"], "the process to hide")
    assert os.getsid(pid) == pid and not process.environ()


@pytest.mark.parametrize("ended_by", ["its host", "the next host", "stop"])
async def test_an_agents_hidden_descendant_is_ended(hosts, client, ended_by):
    await hosts.host(prelude=OFTEN)
    await python(client, "a", HIDES)
    [pid] = await pids(client, "a")
    await hide(hosts, pid)

    if ended_by != "its host":
        await crash_host(client)
    await (stop_everything(hosts.state_dir) if ended_by == "stop" else client.stop("a"))
    assert not alive(pid)


async def test_a_detached_services_hidden_descendant_goes_with_it_and_no_sooner(
    hosts, client, services
):
    await hosts.host(prelude=OFTEN)
    pid = int((await services.python(HIDES, detached=True, ready={"log": r"\d+\n"}))["ready_match"])
    await hide(hosts, pid)

    await stop_everything(hosts.state_dir)
    await client.ping()
    assert alive(pid)
    await services.ask("stop")
    assert not alive(pid)


async def test_a_stranger_with_a_remembered_pid_is_spared(hosts, client):
    await hosts.host(prelude=OFTEN)
    await seen(hosts, agent := await shell(client, "a", "exec sleep 600"))
    await crash_host(client)
    stranger = psutil.Process(hosts.process("sleep", "600").pid)
    [marker] = json.loads((path := hosts.files / "descendants.json").read_text())
    path.write_text(json.dumps({marker: [[stranger.pid, stranger.create_time() - 1]]}))

    await stop_everything(hosts.state_dir)
    assert alive(stranger.pid) and not alive(agent)


async def test_a_host_that_was_seen_before_it_left_the_tree_is_spared_with_its_agents(
    hosts, client
):
    inner = """
import os, signal, subprocess, time
from gateway.host.tree import MARKER, leave_tree
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print(os.getpid())
signal.sigwait([signal.SIGUSR1])
leave_tree()
print(subprocess.Popen(["/bin/sleep", "600"], env={MARKER: "its own"}).pid)
time.sleep(600)
"""
    await hosts.host(prelude=OFTEN)
    agent = await shell(client, "a", '"$1" -uc "$2" & wait', sys.executable, inner)
    [host] = await pids(client, "a")
    hosts.adopt(host)
    await seen(hosts, host)
    os.kill(host, signal.SIGUSR1)
    _, its_agent = await pids(client, "a", 2)
    hosts.adopt(its_agent)
    await shell(client, "later", "sleep 600 & echo $!; wait")
    await seen(hosts, *await pids(client, "later"))

    await client.stop("a")
    await gone(agent)
    assert alive(host) and alive(its_agent)


class Predecessor(psutil.Process):
    """An ended process, whose pid another has by now."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def is_running(self):
        return False


async def test_a_reused_pid_brings_no_stranger_into_a_tree_where_environments_are_hidden(
    hosts, monkeypatch
):
    def hidden(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "environ", hidden)
    monkeypatch.setattr(descendants, "_INTERVAL", 0.02)
    stranger = hosts.process("sh", "-c", "sleep 600 & echo $!; wait", stdout=subprocess.PIPE)
    hosts.adopt(its_child := int(stranger.stdout.readline()))
    member = hosts.process("sleep", "600")
    known = {"marker": {Predecessor(stranger.pid), psutil.Process(member.pid)}}

    watching = asyncio.create_task(descendants.DescendantWatcher(hosts.state_dir, known).run())
    try:
        await seen(hosts, member.pid)
    finally:
        watching.cancel()
    assert descendants.load_seen(hosts.state_dir) == {"marker": {psutil.Process(member.pid)}}
    await Tree(ProcessScanner(known), "marker", None).end(1)
    assert alive(stranger.pid) and alive(its_child) and not alive(member.pid)
