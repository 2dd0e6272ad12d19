"""Following a launch's output, with many replies to one request."""

import asyncio
import os
import signal
from contextlib import aclosing

import pytest

from gateway.hosts import requests
from gateway.hosts.client import HostUnavailable, Output, StaleController
from gateway.hosts.connection import Connection
from gateway.hosts.requests import FOLLOW_WINDOW
from gateway.testing import eventually
from tests.host.hosts import python, shell

LONG = 600
#: Injected into a host, which then knows neither `window` nor `cancel`.
FIRST_RELEASE = """
from gateway.host import wire
take = wire.FrameBuffer.take
def take_as_first_release(buffer):
    if frame := take(buffer):
        frame.header.pop("window", None)
        frame.header["op"] = frame.header["op"].replace("cancel", "unheard-of")
    return frame
wire.FrameBuffer.take = take_as_first_release
"""
TWO_AT_A_TIME = "import gateway.host.server as server; server.MAX_IN_FLIGHT = 2"
PATIENT = f"import gateway.host.launch as launch; launch._BATCH_DELAY = {LONG}"


@pytest.fixture
def sent(monkeypatch):
    """The operations that clients have sent."""
    ops, send = [], Connection._send
    monkeypatch.setattr(Connection, "_send", lambda c, op, *a: ops.append(op) or send(c, op, *a))
    return ops


def follow(client, offset=0, wait=LONG, batch=()):
    return aclosing(client.follow("a", offset, trim=offset, wait=wait, batch=batch))


async def follow_to_the_exit(client):
    """As a gateway does. Returns the output, and how much of it each request brought."""
    data, sizes, exit = b"", [], None
    while not exit:
        before = len(data)
        async with follow(client, before) as outputs:
            async for output in outputs:
                data, exit = data + output.data, output.exit
                assert output.end == len(data)
        sizes.append(len(data) - before)
    return data, sizes


async def test_one_request_brings_every_chunk_and_the_exit(client, sent):
    await shell(client, "a", "echo 0; for i in 1 2 3; do read line; echo $line; done; read line")
    async with follow(client) as outputs:
        for number in range(4):
            assert await anext(outputs) == Output(b"%d\n" % number, 2 * number + 2, None)
            await client.write("a", number, b"%d\n" % (number + 1))
        assert [output.exit.code async for output in outputs] == [0]
    assert (sent.count("read"), sent.count("cancel")) == (1, 0)


async def test_replies_that_pile_up_become_one_output(hosts, client):
    await shell(client, "a", "echo 0; cat")
    async with follow(client) as outputs:
        await anext(outputs)
        for number in (1, 2, 3):
            await client.write("a", number, b"%d\n" % number)
            await client.read("a", 2 * number, wait=LONG)
        await client.ping()
        assert await anext(outputs) == Output(b"1\n2\n3\n", 8, None)


async def test_batched_lines_wait_for_another_line_or_for_the_exit(hosts, client):
    await hosts.host(prelude=PATIENT)
    await shell(client, "a", "echo ready; cat")
    async with follow(client, batch=["word"]) as outputs:
        await anext(outputs)

        async def held_back(seq, line, offset):
            await client.write("a", seq, line)

            async def is_spooled():
                return (await client.read("a", offset)).data == line

            await eventually(is_spooled, "the line in the spool")
            await client.ping()

        arriving = asyncio.ensure_future(anext(outputs))
        await held_back(1, b"word 1\n", 6)
        assert not arriving.done()
        await client.write("a", 2, b"end\n")
        assert (await arriving).data == b"word 1\nend\n"

        await held_back(3, b"word 2\n", 17)
        await client.stop("a")
        assert [(o.data, bool(o.exit)) async for o in outputs] == [(b"word 2\n", True)]


async def test_batched_lines_come_by_themselves_after_a_moment(client):
    await shell(client, "a", "echo ready; cat")
    async with follow(client, batch=["word"]) as outputs:
        await anext(outputs)
        for seq in (1, 2):
            await client.write("a", seq, b"word\n")
            assert (await anext(outputs)).data == b"word\n"


async def test_a_stream_ends_with_its_window_so_that_the_spool_is_trimmed(hosts, client):
    await python(client, "a", "for i in range(4000): print(f'{i:0999}')")
    data, sizes = await follow_to_the_exit(client)

    assert data == b"".join(b"%0999d\n" % i for i in range(4000))
    assert max(sizes) <= FOLLOW_WINDOW + 2**20
    assert not list(hosts.files.glob(f"launches/*/{0:016}.out"))


async def test_a_stream_ends_when_its_child_is_blocked_by_a_small_spool(hosts, client):
    await hosts.host(spool_limit=1000)
    await python(client, "a", "print('x' * 200_000)")
    assert (await follow_to_the_exit(client))[0] == b"x" * 200_000 + b"\n"


async def test_a_stream_ends_after_a_silence_and_at_once_without_a_wait(client):
    await shell(client, "a", "echo 0; cat")
    await client.read("a", 0, wait=LONG)
    for wait in (0, 0.05):
        async with follow(client, wait=wait) as outputs:
            assert b"".join([output.data async for output in outputs]) == b"0\n"


async def test_a_stream_goes_on_from_its_place_after_a_lost_connection(client):
    await shell(client, "a", "echo 0; cat")
    async with follow(client) as outputs:
        await anext(outputs)
        client._connection._abort()
        await client.write("a", 1, b"1\n")
        assert await anext(outputs) == Output(b"1\n", 4, None)


async def test_a_frozen_host_meets_a_deadline(client, monkeypatch):
    await shell(client, "a", "cat")
    host = (await client.ping()).pid
    monkeypatch.setattr(requests, "TIMEOUT_MARGIN", 0.1)
    os.kill(host, signal.SIGSTOP)
    try:
        async with follow(client, wait=0.1) as outputs:
            with pytest.raises(HostUnavailable, match="did not answer `read`"):
                await anext(outputs)
    finally:
        os.kill(host, signal.SIGCONT)


async def test_abandoned_streams_leave_nothing_at_either_end(hosts, client, sent):
    await hosts.host(prelude=TWO_AT_A_TIME)
    await shell(client, "a", "echo 0; cat")
    raw = await hosts.dial()
    for _ in range(3):
        async with follow(client) as outputs:
            assert (await anext(outputs)).data == b"0\n"
        await raw.ask("ping")
        await raw.ask("ping")

    async with follow(client, 2) as outputs:
        waiting = asyncio.ensure_future(anext(outputs))
        await eventually(lambda: sent.count("read") == 4, "the request")
        waiting.cancel()
        await asyncio.wait([waiting])
    assert sent.count("cancel") == 4
    assert not client._connection._pending


async def test_a_cancelled_request_is_answered_with_an_error(hosts, client):
    await shell(client, "a", "cat")
    raw = await hosts.dial()
    raw.send("read", id=7, launch="a", offset=0, wait=LONG, window=100)
    refusal = await raw.ask("cancel", request=7)
    assert (refusal["id"], refusal["error"]["code"]) == (7, "cancelled")
    assert await raw.reply() == {"id": 1}


async def test_a_displaced_gateway_hears_of_it_without_any_output(hosts, client):
    await shell(client, "a", "echo 0; cat")
    async with follow(client) as outputs:
        await anext(outputs)
        await hosts.client(controller=True).ping()
        with pytest.raises(StaleController):
            await anext(outputs)


async def test_a_host_of_the_first_release_answers_once(hosts, client, sent):
    await hosts.host(prelude=FIRST_RELEASE)
    await shell(client, "a", "echo 0; read line; echo $line")
    async with follow(client) as outputs:
        assert [output async for output in outputs] == [Output(b"0\n", 2, None)]

    async with follow(client, 2) as outputs:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(outputs), 0.01)
    assert "cancel" in sent
    await client.write("a", 1, b"1\n")
    assert (await follow_to_the_exit(client))[0] == b"0\n1\n"
