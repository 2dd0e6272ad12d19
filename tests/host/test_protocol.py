"""Bad requests, bad clients and bad connections."""

import asyncio
import os

import psutil
import pytest

from gateway.host import wire
from gateway.hosts import requests
from gateway.hosts.client import HostError, HostUnavailable
from gateway.testing import eventually
from tests.host.hosts import ENV, TIMEOUT, drain, lines, python, shell

# Makes the host hang up in place of its first reply to each of these operations.
DROP_REPLIES = """
from gateway.host import server
answer, unlucky = server._answer, {"spawn", "write", "run"}
async def drop(operation, request):
    if request.fields["op"] not in unlucky:
        return await answer(operation, request)
    unlucky.remove(request.fields["op"])
    await operation.handle(request)
    request.peer.close()
server._answer = drop
"""


async def test_a_wrong_token_has_no_effect_and_does_not_keep_the_connection(hosts):
    await hosts.host(auth_timeout=1)
    trusted = await hosts.dial()
    await trusted.ask("ping")
    stranger, silent = await hosts.dial(), await hosts.dial()

    for token in ("0" * 64, "é", None):
        reply = await stranger.ask("spawn", token=token, launch="a", argv=["cat"], cwd="/", env=ENV)
        assert reply["error"]["code"] == "unauthorized"
    await stranger.hung_up()
    await silent.hung_up()

    assert (await trusted.ask("launches"))["launches"] == []
    assert "error" in await trusted.ask("shutdown", token="")


async def test_bad_requests_get_errors_and_the_host_carries_on(hosts, client):
    await shell(client, "a", "cat")
    raw = await hosts.dial()

    for line in (b"nonsense", b"\xff", b"[]", b"[" * 100_000, b'{"size": -1}', b'{"size": "1"}'):
        raw.writer.write(line + b"\n")
        assert (await raw.reply())["error"]["code"] == "bad_request"
    for op, fields, culprit in [
        (None, {}, "`op`"),
        ("dance", {}, "'dance'"),
        ("read", {"launch": ["a"]}, "`launch`"),
        ("read", {"launch": "a", "offset": -1}, "`offset`"),
        ("read", {"launch": "a", "offset": 0, "wait": float("nan")}, "`wait`"),
        ("spawn", {"launch": "b", "argv": [], "cwd": "/", "env": {}}, "`argv`"),
        ("spawn", {"launch": "b", "argv": ["cat"], "cwd": "/", "env": {"A": 1}}, "`env`"),
    ]:
        assert culprit in (await raw.ask(op, **fields))["error"]["message"]

    assert (await raw.ask("ping", from_the_future=True))["pid"] == client.info.pid
    with pytest.raises(HostError) as refusal:
        await client.request("dance")
    assert refusal.value.code == "unknown_op"


async def test_an_oversized_request_costs_its_sender_the_connection(hosts, client):
    await shell(client, "a", "cat")
    long_line, long_body = await hosts.dial(), await hosts.dial()
    for raw in (long_line, long_body):
        await raw.ask("ping")

    long_line.writer.write(b" " * (wire.MAX_FRAME + 1))
    long_body.send("write", size=wire.MAX_FRAME)
    await long_line.hung_up()
    await long_body.hung_up()

    with pytest.raises(HostError, match="16 MiB"):
        await client.write("a", 1, b"\n" * wire.MAX_FRAME)
    assert (await client.launches())[0].alive


async def test_a_client_that_reads_nothing_is_dropped_and_an_eager_one_is_not(hosts, client):
    await python(client, "a", "print('x' * 1_000_000)")
    await drain(client, "a")
    raw = await hosts.dial()
    raw.writer.transport.pause_reading()

    for _ in range(2500):
        raw.send("read", launch="a", offset=0)
    await eventually(lambda: "does not read its replies" in hosts.log)
    raw.writer.transport.resume_reading()
    await raw.hung_up()

    outputs = await asyncio.gather(*(client.read("a", 0) for _ in range(500)))
    assert all(output.data for output in outputs)
    assert hosts.log.count("does not read its replies") == 1


async def test_requests_to_a_frozen_host_time_out(client, monkeypatch):
    await shell(client, "a", "cat")
    monkeypatch.setattr(requests, "PING_TIMEOUT", 0.01)
    monkeypatch.setattr(requests, "REQUEST_TIMEOUT", 0.02)
    monkeypatch.setattr(requests, "TIMEOUT_MARGIN", 0.03)
    host = psutil.Process(client.info.pid)
    host.suspend()
    await eventually(lambda: host.status() == psutil.STATUS_STOPPED)

    with pytest.raises(HostUnavailable, match=r"`ping` within 0\.01 s"):
        await client.ping()
    with pytest.raises(HostUnavailable, match=r"`launches` within 0\.02 s"):
        await client.launches()
    with pytest.raises(HostUnavailable, match=r"`read` within 0\.07 s"):
        await client.read("a", 0, wait=0.04)

    host.resume()
    monkeypatch.undo()
    assert (await client.ping()).pid == host.pid


async def test_after_a_lost_reply_only_repeatable_requests_are_resent(hosts):
    await hosts.host(prelude=DROP_REPLIES)
    client = hosts.client(controller=True)
    starts = hosts.directory / "starts"

    await shell(client, "a", 'echo agent >> "$1"; exec cat', starts)
    await asyncio.gather(client.write("a", 1, b"one\n"), client.write("a", 2, b"two\n"))
    assert await lines(client, "a", 2) == ["one", "two"]
    with pytest.raises(HostUnavailable, match="lost during `run`"):
        await client.run(["sh", "-c", f"echo command >> '{starts}'"], cwd="/", env=ENV, timeout=30)

    assert starts.read_text() == "agent\ncommand\n"


async def test_a_waiting_read_carries_over_to_the_next_host(client):
    await shell(client, "a", "cat")
    waiting = asyncio.create_task(client.read("a", 0, wait=TIMEOUT))
    os.kill((await client.ping()).pid, 9)

    assert (await waiting).exit.cause == "lost"


async def test_closing_the_client_fails_what_is_pending(client):
    await shell(client, "a", "cat")
    waiting = asyncio.create_task(client.read("a", 0, wait=TIMEOUT))
    await client.ping()
    await client.close()

    with pytest.raises(HostUnavailable, match="closed"):
        await waiting
