"""A confined agent's browser runs in its sandbox."""

import contextlib
import sys

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.testing import Tool
from gateway_browser.requirements import Missing, find_chromium
from gateway_browser.settings import BrowserSettings
from tests.support.confinement import confine, sandboxes, use
from tests.support.scripts import bash, told


@pytest.fixture
def chromium():
    try:
        return find_chromium(BrowserSettings())
    except Missing as missing:
        pytest.skip(missing.what)


@contextlib.asynccontextmanager
async def site(host, title):
    """Its address, and the paths that it has been asked for."""
    asked = []

    async def page(request):
        asked.append(request.path)
        return web.Response(text=f"<title>{title}</title>", content_type="text/html")

    async with RawTestServer(page, host=host) as server:
        yield f"{host}:{server.port}", asked


async def test_it_reaches_only_what_the_agent_may(gateway, chat, model, chromium):
    async def browser(op, **arguments):
        return await use(model, chat, Tool("mcp__gateway__browser", {"op": op, **arguments}))

    async with (
        site("127.0.0.1", "Forwarded") as (forwarded, _),
        site("127.0.0.2", "Proxied") as (proxied, _),  # Only 127.0.0.1 goes around the proxy.
        site("127.0.0.1", "Near") as (near, asked_near),
        site("127.0.0.2", "Far") as (far, asked_far),
    ):
        confine(gateway, network=[forwarded, proxied])
        (hidden := gateway.root / "chromium").write_text(f'#!/bin/sh\nexec {chromium} "$@"\n')
        hidden.chmod(0o755)
        settings = gateway.config["plugins"]["browser"] = {"chromium": str(hidden)}
        await gateway.start()
        assert "must be readable there" in await browser("start")

        settings |= {"chromium": chromium, "sandbox": False}
        gateway.save()
        await gateway.cli("reload")
        assert 'Title: "Forwarded"' in await browser("navigate", url=forwarded)
        assert 'Title: "Proxied"' in await browser("navigate", url=proxied)
        assert "CONNECTION_REFUSED" in await browser("navigate", url=near)
        assert "403" in await browser("navigate", url=far)
        await chat.sees(far)
        assert (asked_near, asked_far) == ([], [])
        assert "only http" in await browser("navigate", url=hidden.as_uri())

        # The sandbox has a loopback of its own, where this port is free.
        port = near.rpartition(":")[2]
        (gateway.workspace / "index.html").write_text("<title>Mine</title>")
        server = {"program": sys.executable, "args": ["-m", "http.server", "-b", "127.0.0.1", port]}
        start = {"op": "start", "name": "web", "ready": {"port": int(port)}, **server}
        await use(model, chat, Tool("mcp__gateway__service", start))
        assert 'Title: "Mine"' in await browser("navigate", url=f"localhost:{port}")

    await gateway.kill()
    await gateway.start()
    saved = (await browser("screenshot", send=True)).split()[1]
    await told(chat, "/browser show", "Mine")
    await chat.until(lambda: len([m for m in chat.messages if m.file]) == 2, "two files")
    assert [m.file[1][:4] for m in chat.messages if m.file] == [b"\x89PNG"] * 2
    assert await use(model, chat, bash(f"head -c 4 {saved} | tail -c 3")) == "PNG"
    assert not list(gateway.state_dir.glob("private/browser/*/*/profile"))

    (sandbox,) = sandboxes(gateway)
    inside = sandbox.children(recursive=True)
    assert any(map(is_browser, inside))
    assert "has stopped" in await browser("stop")
    assert not any(map(is_browser, inside))


def is_browser(process):
    with contextlib.suppress(psutil.Error):
        return "gateway_browser.server" in process.cmdline()
    return False
