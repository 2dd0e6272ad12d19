import os
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest

from gateway.app.main import open_app
from gateway.base.redaction import Redactor
from gateway.config.loading import load
from gateway.config.source import Source
from gateway.plugins.loader import Plugins
from tests.web.client import ADMIN_KEY, Api, configure


@pytest.fixture
async def api(gateway):
    """The admin's client for a gateway process, which is configured and not yet started."""
    # A reload closes idle connections, and a POST that picked one just then would fail.
    fresh, timeout = aiohttp.TCPConnector(force_close=True), aiohttp.ClientTimeout(total=120)
    async with aiohttp.ClientSession(connector=fresh, timeout=timeout) as session:
        yield Api(session, configure(gateway)["port"])


@pytest.fixture
async def serve(gateway, aiohttp_client, monkeypatch):
    """Runs `gateway.config` in this process, and gives the admin's client for its routes."""
    gateway.config["http"] = {"admin_key": ADMIN_KEY}

    async def serve():
        gateway.save()
        gateway.state_dir.mkdir(0o700)
        monkeypatch.setattr(os, "environ", dict(gateway.env))  # Agents inherit this.
        monkeypatch.syspath_prepend(gateway.root / "site")
        source, plugins, redact = Source.of(gateway.config_path), Plugins(), Redactor()
        config = load(source, plugins)
        redact.add(config.sensitive)
        portless = replace(config, http=None)  # The test server takes the place of its own port.
        app = await stack.enter_async_context(open_app(source, portless, plugins, redact))
        app.shutdown.request("stop")  # When the block is left, the host ends too.
        server = app.build_web_server(config.http)
        stack.push_async_callback(server.close)
        await app.start()
        app._config.current = config  # Sessions look up its keys.
        client = await aiohttp_client(server.listener("127.0.0.1", 0).app)
        stack.push_async_callback(client.close)
        return Api(client.session, client.port)

    async with AsyncExitStack() as stack:
        yield serve
