"""The port of a gateway process: how it follows the config, and how it closes."""

import asyncio
import contextlib
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import aiohttp
import pytest

from gateway.base import request_limiter
from gateway.testing import Say, eventually
from tests.support.plugins import install_plugin
from tests.support.ports import free_port
from tests.web.client import ADMIN_KEY, MESSAGES

STATUS = "/api/v1/status"
PLUGIN = """
from gateway.api import Extension, NotFound, Operation, Params, hookimpl

class Shelf(Params):
    name: str
    tags: list[str] = []

class Shelves(Extension):
    def __init__(self):
        self.operations = [
            Operation("shelves.get", "A shelf", Shelf, self.get, ("GET", "/shelves/{name}")),
            Operation("shelves.all", "All", Params, self.everything, ("GET", "/shelves/all")),
        ]

    async def get(self, params):
        if params.name == "missing":
            raise NotFound("There is no such shelf.")
        if params.name == "broken":
            raise RuntimeError(params.tags[0])
        return params.model_dump()

    async def everything(self, params):
        return "x" * 2**24

@hookimpl
def register_extension():
    return Shelves()
"""


@contextlib.contextmanager
def occupied_port():
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        yield squatter.getsockname()[1]


async def test_the_port_keys_and_routes_follow_reloads(gateway, api, chat):
    install_plugin(gateway, "shelves", PLUGIN)
    http = gateway.config.pop("http")
    gateway.config["plugins"]["shelves"] = {"enabled": False}
    await gateway.start()

    async def reload(**changes):
        gateway.config["http"] = http
        http.update(changes)
        gateway.save()
        return await gateway.call("reload")

    async def is_closed(port):
        with pytest.raises(aiohttp.ClientConnectionError):
            async with aiohttp.ClientSession() as fresh:
                await replace(api, session=fresh, port=port).get("/health")

    await is_closed(api.port)
    await reload()
    assert (await api.get("/api/v1/shelves/top")).status == 404
    gateway.config["plugins"]["shelves"]["enabled"] = True
    await reload()
    assert (await api.get("/api/v1/shelves/a%2Fb?tags=x")).json == {"name": "a/b", "tags": ["x"]}
    assert (await api.get("/api/v1/shelves/missing")).status == 404
    broken = await api.get(f"/api/v1/shelves/broken?tags={ADMIN_KEY}")
    assert (broken.status, broken.json["error"]) == (500, "That went wrong: (redacted)")
    assert "/api/v1/shelves/{name}" in (await api.get("/api/v1/openapi.json")).json["paths"]

    async with api.stream("/api/v1/events") as stream:
        await stream.next("status")
        with occupied_port() as taken:
            with pytest.raises(AssertionError, match=f"{taken}: address already in use"):
                await reload(port=taken, admin_key="the-next-admin-key")
            await chat.sees("cannot listen")
            await stream.end()
            assert (await api.get(STATUS)).status == 401
            api.key = "the-next-admin-key"
            assert str(taken) in (await api.get(STATUS)).json["http_error"]
            await reload(port=api.port)

    assert (await api.post("/api/v1/reload")).status == 200
    await reload(host="localhost")
    await reload(port=free_port())
    await is_closed(api.port)
    api.port = http["port"]
    assert (await api.get(STATUS)).json["http_error"] is None

    await reload(requests_per_minute=1)
    answers = [await api.get(STATUS) for _ in range(3)]
    assert (answers[-1].status, int(answers[-1].headers["Retry-After"]) > 0) == (429, True)
    guesser = replace(api, key="a-wrong-key")
    assert "wrong keys" in [await guesser.get(STATUS) for _ in range(3)][-1].json["error"]

    del gateway.config["http"]
    gateway.save()
    await gateway.call("reload")
    await is_closed(api.port)
    chat.say("/status")
    await chat.sees("Gateway: up")


async def test_a_port_in_use_fails_the_start_and_leaves_no_process(gateway, api):
    with occupied_port() as gateway.config["http"]["port"]:
        gateway.save()
        result = await gateway.cli("run")
    assert result.code == 1
    assert f"127.0.0.1:{gateway.config['http']['port']}: address already in use" in result.stderr
    assert "Traceback" not in result.stderr
    assert not gateway.processes()


async def test_no_connected_client_holds_up_a_shutdown(gateway, model, api):
    install_plugin(gateway, "shelves", PLUGIN)
    go_on = asyncio.Event()
    model.script("cue-slow", Say("Worth the wait.", gate=go_on))
    await gateway.start()
    headers = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    openings = [
        "",
        "GET /hea",
        f"GET /health {headers}\r\n",
        f"GET /api/v1/events {headers}\r\n",
        f"GET /api/v1/shelves/all {headers}\r\n",  # Far more than fits, and it is never read.
        f"POST {MESSAGES} {headers}Content-Length: 100\r\n\r\n{{",
    ]
    with contextlib.ExitStack() as clients:
        for opening in openings:
            client = clients.enter_context(socket.create_connection(("127.0.0.1", api.port)))
            client.sendall(opening.encode())
        waiting = asyncio.create_task(api.post(MESSAGES, {"text": "cue-slow"}))
        await model.wait_for("cue-slow")
        # Each of those would last at least 30 s if it were waited for.
        async with asyncio.timeout(25):
            await gateway.kill(signal.SIGTERM)

    cut_short = await waiting
    assert cut_short.status == 503
    assert "Traceback" not in gateway.log
    go_on.set()
    await eventually(lambda: model.calls_for("cue-slow")[0].done.is_set(), "the model's answer")
    await gateway.start()
    answer = await api.get(f"{cut_short.headers['Location']}?wait=60")
    assert answer.json["text"] == "Worth the wait."


def test_the_server_is_not_imported_until_it_is_configured():
    probe = "import sys, gateway.app.main; sys.exit('gateway.web' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_the_limit_on_requests_eases_with_time_and_is_each_clients_own(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(request_limiter.time, "monotonic", lambda: now[0])
    limiter = request_limiter.RequestLimiter()
    for _ in range(6):
        assert limiter.delay("busy", 6) == 0
        limiter.record("busy", 6)
    assert (limiter.delay("busy", 6), limiter.delay("quiet", 6)) == (10, 0)
    now[0] += 10
    assert limiter.delay("busy", 6) == 0
