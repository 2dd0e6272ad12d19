"""Launches in a terminal, and joining one."""

import base64
import json

import pytest

from gateway.hosts.client import HostError
from tests.host.hosts import ENV, TIMEOUT, drain


class Program:
    def __init__(self, client):
        self.client, self.offset, self.seq, self.shown = client, 0, 0, b""

    async def start(self, script):
        argv = ["sh", "-c", script]
        self.pid = await self.client.spawn("t", argv, cwd="/", env=ENV, terminal=True)
        await self.write({"settle": 0.05})

    async def write(self, *orders):
        self.seq += 1
        lines = "".join(json.dumps(order) + "\n" for order in orders)
        await self.client.write("t", self.seq, lines.encode())

    async def report_with(self, text):
        while text not in self.shown:
            output = await self.client.read("t", self.offset, wait=TIMEOUT)
            assert output.data, self.shown
            self.offset = output.end
            reports = list(map(json.loads, output.data.splitlines()))
            self.shown += b"".join(base64.b64decode(report["output"]) for report in reports)
        return reports[-1]


@pytest.fixture
def program(client):
    return Program(client)


async def test_a_terminal_takes_and_gives_lines_of_json_and_reports_its_end(program, client):
    await program.start("read line; echo got $line; read line; exit 3")
    await program.write("nonsense", {"key": "hyper"}, {"text": "hi"}, {"key": "enter"})
    report = await program.report_with(b"got hi")
    assert (report["typed"], report["columns"], report["rows"]) == (3, 120, 40)

    await program.write({"key": "enter"})
    data, exit = await drain(client, "t", program.offset)
    last = json.loads(data.splitlines()[-1])
    assert (last["ended"], last["status"], exit.code) == (True, 3, 3)


async def test_a_flood_is_reported_by_its_end_only(program):
    await program.start("head -c 1000000 /dev/zero; echo done; cat")
    await program.report_with(b"done")
    assert len(program.shown) < 200_000


async def test_a_shell_that_ignores_term_is_hung_up_on(hosts, program, client):
    await hosts.host(stop_grace=600)
    await program.start("trap '' TERM; echo up; exec cat")
    await program.report_with(b"up")
    assert (await client.stop("t")).signal == 1


async def test_a_viewer_gets_no_old_queries_and_its_size_goes_with_it(hosts, program):
    await program.start(r"printf 'a\033[>0qb'; while read line; do stty size; done")
    await program.report_with(b"b")
    async with hosts.client() as viewer:
        assert (await viewer.watch_terminal(program.pid, 0, TIMEOUT))[0] == b"ab"
        await viewer.request("terminal.resize", pid=program.pid, columns=80, rows=24)
        await viewer.type_into_terminal(program.pid, b"\r")
        assert (await program.report_with(b"24 80"))["attached"]
        with pytest.raises(HostError, match="has no terminal"):
            await viewer.type_into_terminal(1, b"\r")

    await program.write({"key": "enter"})
    assert not (await program.report_with(b"40 120"))["attached"]
