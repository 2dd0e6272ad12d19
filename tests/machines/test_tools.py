"""The gateway's tools for an agent on another machine, which calls them over HTTP."""

import asyncio
import base64
import contextlib
import re
import socket
import sqlite3
from urllib.parse import urlsplit

import aiohttp
import psutil

from gateway.host.tree import is_alive
from gateway.testing import eventually
from gateway.tools.calls import MAX_OPEN, Answer, Call, Hello, Report, proof_of
from gateway.tools.relay import Relay
from tests.support.scripts import told
from tests.tools.test_endpoint import BARE_AGENT, server_of, status


def relay_of(machine):
    for process in machine.processes():
        with contextlib.suppress(psutil.Error):
            if "gateway.tools.relay" in process.cmdline():
                return process
    return None


async def call(url, token, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    async with aiohttp.request("POST", url, json=message, headers={"Authorization": token}) as r:
        return (await r.json())["result"]["content"][0]["text"]


def begin(*arguments, **options):
    return asyncio.create_task(call(*arguments, **options))


def spooled(machine):
    pieces = []
    for file in machine.root.glob("*/host/launches/*/*.out"):
        with contextlib.suppress(FileNotFoundError):  # It has been trimmed meanwhile.
            pieces.append(file.read_bytes())
    return b"".join(pieces)


def has_spooled(machine, words):
    bodies = re.findall(rb'"body":"([\w=-]{1,999})"', spooled(machine))
    return any(words in base64.urlsafe_b64decode(body) for body in bodies)


async def test_a_call_waits_for_the_link_and_the_gateway_and_runs_once(gateway, chat, build):
    gateway.agent |= {"backend": "acp", "command": BARE_AGENT}
    gateway.config["agents"]["local"] = {
        "backend": "acp",
        "command": BARE_AGENT,
        "workspace": str(gateway.workspace),
    }
    local_chat, other_chat = gateway.chat("2"), gateway.chat("3")
    gateway.config["channels"]["test"] |= {"agent": "main", "admins": ["1", "2"]}
    await gateway.start()
    assert not relay_of(build)
    url, token = await server_of(chat)
    relay, agent = relay_of(build), (await gateway.session(chat="1", state="idle"))["pid"]

    # A token counts only on its session's machine.
    await told(local_chat, "/agent local", "local")
    local_url, local_token = await server_of(local_chat)
    assert await status(url, token) == await status(local_url, local_token) == 200
    assert await status(url[:-10] + local_url[-10:], local_token) == 401
    assert await status(local_url[:-10] + url[-10:], token) == 401
    assert await status(url, local_token) == 401
    assert await status(url, token, b"\xff{") == 400
    assert await status(url, token, b'{"method": "notifications/initialized"}') == 202

    # Two calls wait for approval. The output after them is trimmed, and one caller gives up.
    kept = begin(url, token, "schedule_create", prompt="kept", at="2h")
    card = await chat.offered("Allow")
    dropped = begin(*await server_of(other_chat), "schedule_create", prompt="dropped", at="2h")
    await other_chat.offered("Allow")
    for _ in range(2):
        assert await status(url, "Bearer wrong", b" " * 2**21) == 401
    await gateway.kill()
    dropped.cancel()
    late = begin(url, token, "reply", text="made-meanwhile")
    await eventually(lambda: has_spooled(build, b"made-meanwhile"), "the call")
    await gateway.start()
    assert await late == "Sent."
    await other_chat.sees("The agent stopped waiting")

    await eventually(lambda: len(spooled(build)) < 2**21, "the spool to be trimmed")

    await build.kill()
    await chat.press(card, "Allow")
    await eventually(lambda: gateway.call("schedules.list"), "the tool to run")
    await gateway.kill()  # The result is stored, and the relay has not had it.
    with contextlib.closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        outdate = """replace(value, 'version\\":\\"', 'version\\":\\"before-')"""
        db.execute(f"UPDATE facts SET value = {outdate} WHERE owner = 'tool relays'")
    await build.start()
    await gateway.start()
    result = await kept
    (schedule,) = await gateway.call("schedules.list")
    assert schedule["prompt"] == "kept" and str(schedule["id"]) in result
    assert len(chat.shown("made-meanwhile")) == 1
    await gateway.session(chat="1", state="idle", pid=agent, restart_pending=False)

    # The outdated relay has made way, now that no call is open.
    relay = await eventually(lambda: not is_alive(relay) and relay_of(build), "a new relay")

    # A relay that dies is replaced. If its port is taken by then, so is the agent.
    await gateway.kill()
    relay.kill()
    await eventually(lambda: not is_alive(relay), "the relay to end")
    with socket.create_server(("127.0.0.1", urlsplit(url).port)):
        await gateway.start()
        await eventually(lambda: not psutil.pid_exists(agent), "the agent to be replaced")
        url, token = await server_of(chat, other_than=url)
        assert await status(url, token) == 200
    (port_file,) = build.root.glob("*/host/tools-port")
    assert port_file.read_text() == str(urlsplit(url).port)

    psutil.Process((await gateway.session(chat="1", state="idle"))["pid"]).kill()
    await eventually(lambda: not relay_of(build), "the relay to end with the last agent")


class Output(list):
    write, writelines = list.append, list.extend

    def get_write_buffer_size(self):
        return 0


async def test_the_relay_bounds_what_waits_and_repeats_only_that():
    relay = Relay(1234, output := Output())
    calls = [
        Call(key=f"{n:032x}", session="0" * 10, proof=proof_of("secret"), body=b"\xff")
        for n in range(MAX_OPEN + 1)
    ]
    answered, dropped, *rest, refused = map(asyncio.create_task, map(relay.pass_on, calls))
    assert (await refused).status == 503
    dropped.cancel()
    relay.take(answer := Answer(key=calls[0].key, status=202))
    assert await answered == answer
    assert not any(b"secret" in line for line in output)

    output.clear()
    relay.take(Hello(reading=7))
    keys = frozenset(call.key for call in calls[2:-1])
    assert Report.model_validate_json(output[0]) == Report(reading=7, port=1234, open=keys)
    assert list(map(Call.model_validate_json, output[1:])) == calls[2:-1]
    for call in calls:
        relay.take(Answer(key=call.key, status=202))
    await asyncio.gather(*rest)
