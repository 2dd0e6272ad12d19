"""A host executes new code, and keeps its children, its clients and their requests."""

import asyncio
import json
import os
import signal
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import psutil
import pytest

from gateway.host import ownership, registry, wire
from gateway.host.handover import Handover
from gateway.hosts.client import HostError
from gateway.testing import eventually
from tests.host.hosts import ENV, STUBBORN, TIMEOUT, alive, drain, gone, lines, pids, python, shell
from tests.host.services import OWNER, WAITS_FOR_GO
from tests.host.test_terminals import Program
from tests.support.package_copy import PackageCopy

IMPATIENT = "import gateway.host.upgrade as u; u._FINISH_TIMEOUT = 0.05"
#: New code that stops just after the exec, until it is woken.
STOPS = """
import os, signal, sys
if sys.argv[-1].startswith("--handover"):
    os.kill(os.getpid(), signal.SIGSTOP)
"""


class Upgradable:
    """A host that runs from a copy of the package."""

    def __init__(self, hosts, client):
        self.hosts, self.client = hosts, client
        self.package = PackageCopy(hosts.directory / "package")

    async def start(self, prelude="", **limits):
        from_copy = f"import sys; sys.path.insert(0, {str(self.package.root)!r})"
        self.popen = await self.hosts.host(prelude=f"{from_copy}\n{prelude}", **limits)
        self.process = psutil.Process(self.popen.pid)

    async def upgrade(self):
        before = await self.client.ping()
        self.package.update()
        assert await self.client.upgrade_if_outdated()
        assert self.client.info.pid == before.pid and self.client.info.build != before.build

    @asynccontextmanager
    async def executing(self):
        """Within this, the old code has gone and the new has yet to take over."""
        self.package.update(STOPS)
        upgrade = asyncio.create_task(self.client.upgrade_if_outdated())
        await eventually(lambda: self.process.status() == psutil.STATUS_STOPPED, "the exec")
        try:
            yield
        finally:
            self.process.resume()
        assert await upgrade


@pytest.fixture
def host(hosts, client):
    return Upgradable(hosts, client)


async def test_bytes_pass_once_and_in_order_and_nothing_leaks(hosts, host, client):
    await host.start(spool_limit=200_000)
    agent = await shell(client, "a", "exec cat")
    connection, sent, received = client._connection, bytearray(), bytearray()
    done = asyncio.Event()

    async def feed():
        seq = 0
        while not done.is_set():
            if len(sent) - len(received) > 1 << 20:
                await asyncio.sleep(0.001)
                continue
            sent.extend(data := b"%d %s\n" % (seq := seq + 1, b"x" * 100_000))
            await client.write("a", seq, data)
        sent.extend(b"end\n")
        await client.write("a", seq + 1, b"end\n")

    async def follow():
        while not received.endswith(b"end\n"):
            outputs = client.follow("a", len(received), trim=len(received), wait=TIMEOUT)
            async with aclosing(outputs):
                async for output in outputs:
                    received.extend(output.data)
                    if received.endswith(b"end\n"):
                        break

    await client.ping()
    descriptors = host.process.num_fds()
    async with asyncio.TaskGroup() as group:
        group.create_task(feed())
        group.create_task(follow())
        for _ in range(3):
            await host.upgrade()
        done.set()

    assert received == sent and alive(agent)
    assert client._connection is connection and connection.is_open
    # A look at the machine's processes has a file open for a moment.
    await eventually(lambda: host.process.num_fds() <= descriptors, "no more descriptors")
    assert not await client.upgrade_if_outdated()
    assert ownership.take_lock(hosts.state_dir) is None
    assert ownership.live_hosts(hosts.state_dir) == [host.process.pid]
    assert registry.live_pids(hosts.state_dir, "host") == [host.process.pid]
    assert (await hosts.client(start=False).ping()).pid == host.process.pid
    await client.shutdown()
    assert not alive(agent) and not hosts.socket.exists() and "Traceback" not in hosts.log


async def test_launches_keep_their_input_and_their_exits(hosts, host, client):
    await host.start()
    go, unread = hosts.directory / "go", b"x" * 1_000_000 + b"\n"
    await shell(client, "slow", 'until [ -e "$1" ]; do sleep 0.02; done; exec cat', go)
    await client.write("slow", 7, unread)
    await shell(client, "ended", "echo over; exit 2")
    await drain(client, "ended")
    script = "trap 'echo last; exit 5' TERM; echo oops >&2; echo up; while :; do sleep 0.02; done"
    ending = await shell(client, "ending", script)
    await lines(client, "ending", 1)

    async with host.executing():
        os.kill(ending, signal.SIGTERM)
        await gone(ending)

    output, exit = await drain(client, "ending")
    assert (output, exit.code, exit.cause, exit.stderr) == (b"up\nlast\n", 5, "exited", "oops\n")
    output, exit = await drain(client, "ended")
    assert (output, exit.code) == (b"over\n", 2)
    await client.write("slow", 7, b"repeated\n")
    await client.write("slow", 8, b"next\n")
    go.touch()
    assert await lines(client, "slow", 2) == [unread.decode().strip(), "next"]
    # A mask of signals is inherited.
    await python(client, "new", "import signal; print(signal.pthread_sigmask(0, []))")
    assert await lines(client, "new", 1) == ["set()"]


async def test_a_terminal_keeps_its_viewer_and_what_was_yet_to_be_typed(hosts, host, client):
    await host.start()
    program, viewer = Program(client), hosts.client(start=False)
    await program.start("echo up; while read line; do echo got $line $(stty size); done")
    await program.report_with(b"up")
    await viewer.resize_terminal(program.pid, 80, 24)
    word = "abcdefghijklmnopqrstuvwxyz"
    await program.write(*({"text": letter} for letter in word), {"key": "enter"})

    await host.upgrade()

    report = await program.report_with(f"got {word} 24 80".encode())
    assert (report["typed"], report["attached"], report["columns"]) == (27, True, 80)
    assert program.shown.count(b"up") == 1
    assert (await viewer.watch_terminal(program.pid, 0, 0))[0].startswith(b"up\r\n" + b"abc")
    await viewer.close()
    await program.write({"key": "enter"})
    await program.report_with(b"got 40 120")


async def test_services_run_on_and_those_who_wait_for_them_notice_nothing(hosts, host, services):
    await host.start()
    services.environment["SECRET"] = "hunter2"
    echo = 'echo "up ${#SECRET}"; while read line; do echo "got $line"; done'
    before = await services.start(echo, ready={"log": "up"})
    await services.ask("send", text="one", key="k")
    await services.prints("got one")
    await services.start(echo, "piped", pty=False)
    await services.start(f"{WAITS_FOR_GO}; exit 4", "detached", detached=True)
    await services.finish("exit 1", "ended", owner=OWNER)
    waits = asyncio.gather(
        services.start(f"{WAITS_FOR_GO}; echo up; cat", "late", ready={"log": "up"}),
        services.ask("logs", follow=True),
        services.prints("got two"),
        services.ask("wait", "detached"),
    )

    async def launched():
        return "late" in await services.names()

    await eventually(launched, "the service that is slow to be ready")
    completions = await services.completions()
    await services.start('echo "run ${#SECRET}"; exit 1', "again", restart="always", pty=False)
    await services.reaches("restarting", name="again")

    async with host.executing():
        stored = [path.read_bytes() for path in hosts.state_dir.rglob("*") if path.is_file()]
        assert not any(b"hunter2" in data for data in stored)

    services.go()
    await services.ask("send", text="one", key="k")
    await services.ask("send", text="two")
    late, followed, _, detached = await waits
    assert (late["state"], followed["timed_out"], detached["exit_code"]) == ("ready", False, 4)
    after = await services.ask("describe")
    assert (after["pid"], after["state"], after["id"]) == (before["pid"], "ready", before["id"])
    assert (await services.log()).count("got one") == 1
    await services.ask("send", "piped", text="three")
    await services.prints("got three", "piped")
    assert await services.completions() == completions != []

    async def relaunched():
        return (await services.log("again")).count("run 7") >= 2

    await eventually(relaunched, "a relaunch with the same environment")


async def test_a_wait_keeps_its_deadline(host, client, services):
    await host.start()
    await services.start("cat")
    wait = asyncio.create_task(services.ask("wait", timeout=3600))
    await services.ask("describe")

    host.package.update("import time; now = time.monotonic; time.monotonic = lambda: now() + 3600")
    assert await client.upgrade_if_outdated()
    assert (await asyncio.wait_for(wait, TIMEOUT))["timed_out"]


async def test_a_request_that_meets_the_exec_runs_once(hosts, host, client):
    await host.start()
    ran, raw = hosts.directory / "ran", await hosts.dial()
    command = {"argv": ["sh", "-c", f"cat >> '{ran}'"], "cwd": "/", "env": ENV, "timeout": TIMEOUT}
    torn = wire.encode({"id": 2, "op": "run", "token": raw.token, **command}, b"torn\n")
    await raw.ask("ping")
    raw.writer.write(torn[:-3])

    async with host.executing():
        raw.writer.write(torn[-3:])
        runs = asyncio.gather(
            client.run(**command, stdin=b"connected\n"),
            hosts.client(start=False).run(**command, stdin=b"new\n"),
        )
        await asyncio.sleep(0)

    assert [run.code for run in await runs] == [0, 0] and (await raw.reply())["code"] == 0
    assert sorted(ran.read_text().split()) == ["connected", "new", "torn"]


async def test_a_command_and_a_stop_finish_first(hosts, host, client):
    await host.start(IMPATIENT, stop_grace=600)
    argv = ["sh", "-c", f"{WAITS_FOR_GO}; echo finished"]
    run = asyncio.create_task(client.run(argv, cwd=str(hosts.directory), env=ENV, timeout=600))
    await shell(client, "a", STUBBORN)
    [stubborn] = await pids(client, "a")
    stop = asyncio.create_task(client.stop("a"))
    await client.ping()
    host.package.update()

    with pytest.raises(HostError, match="under way") as refusal:
        await client.request("upgrade")
    assert refusal.value.code == "busy"

    upgrade = asyncio.create_task(client.upgrade_if_outdated())
    (hosts.directory / "go").touch()
    os.kill(stubborn, signal.SIGKILL)
    assert ((await run).stdout, (await stop).cause, await upgrade) == (
        "finished\n",
        "stopped",
        True,
    )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("import gateway.host.handover as h; h.FORMAT = 0", "format 1, of a later release"),
        ("import gateway.host.host as h; h.Host.run = None", "not callable"),
    ],
)
async def test_code_that_does_not_start_is_refused(host, client, code, cause):
    await host.start()
    await shell(client, "a", "cat")
    before = await client.ping()
    host.package.update(code)

    with pytest.raises(HostError, match=cause) as refusal:
        await client.upgrade_if_outdated()

    assert refusal.value.code == "upgrade_failed" and await client.ping() == before
    await client.write("a", 1, b"still here\n")
    assert await lines(client, "a", 1) == ["still here"]


async def test_a_host_carries_on_if_the_exec_fails(host, client):
    await host.start("import os; execv = os.execv; os.execv = lambda _, argv: execv('/', argv)")
    host.package.update()
    with pytest.raises(HostError, match=r"cannot upgrade: .*Permission denied"):
        await client.upgrade_if_outdated()

    await client.ping()
    host.process.terminate()
    await gone(host.process.pid)


async def test_the_gateway_and_its_lease_are_remembered(hosts, host):
    await host.start()
    gateway, host.client = await hosts.dial(), hosts.client(start=False)
    generation = (await gateway.ask("hello", controller=os.getpid(), lease=0.05))["generation"]
    kept = await host.client.spawn("kept", ["cat"], cwd="/", env=ENV, persist=True)
    await shell(host.client, "a", "cat")

    await host.upgrade()

    stale = await gateway.ask("stop", launch="a", generation=generation - 1)
    assert stale["error"]["code"] == "stale_controller"
    assert (await host.client.read("a", 0, wait=0.2)).exit is None
    gateway.writer.close()
    assert (await drain(host.client, "a"))[1].cause == "shutdown" and alive(kept)


async def test_a_signal_during_the_exec_still_stops_every_child(host, client):
    await host.start()
    agent = await shell(client, "a", "exec sleep 600")
    host.package.update(STOPS.replace("SIGSTOP", "SIGTERM"))
    await client.request("upgrade")

    await gone(host.process.pid)
    assert host.popen.wait() == 0 and not alive(agent)


def test_the_first_format_of_a_handover_is_still_read():
    stored = Path(__file__).with_name("handover-1.json").read_bytes()

    def holds(now, then):
        if isinstance(then, dict):
            return all(holds(now[name], value) for name, value in then.items() if name != "format")
        if isinstance(then, list):
            return all(holds(*pair) for pair in zip(now, then, strict=True))
        return now == then

    assert holds(json.loads(Handover.decode(stored).encode()), json.loads(stored))


async def test_the_trial_leaves_no_entry_in_the_registry(hosts, host, client, tmp_path):
    await host.start()
    host.package.update(
        f"from gateway.host import paths\npaths._SHORT_ROOT = paths.Path({str(tmp_path)!r})"
    )
    assert await client.upgrade_if_outdated()
    (processes,) = tmp_path.glob("gateway-*/processes")
    assert not list(processes.iterdir())
