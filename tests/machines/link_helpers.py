"""Driving links with no gateway running."""

import asyncio
import contextlib
import itertools

import pytest

from gateway.config.loading import load
from gateway.config.model import LiveConfig
from gateway.config.source import Source
from gateway.host import wire
from gateway.links import greeting
from gateway.links.links import Links
from gateway.links.multiplexer import Multiplexer
from gateway.links.stream import LinkError
from gateway.plugins.loader import Plugins
from gateway.testing import eventually

_numbers = itertools.count(1)


def config_of(gateway):
    """The channel is left out, as only the gateway's own processes have its plugin."""
    gateway.config["channels"] = {}
    gateway.save()
    return load(Source.of(gateway.config_path), Plugins(), strict=False)


@contextlib.asynccontextmanager
async def links_of(gateway):
    links = Links(LiveConfig(config_of(gateway)))
    try:
        yield links
    finally:
        await links.close()


async def refusal(links, machine):
    with pytest.raises(LinkError) as caught:
        await links.open(machine)
    return caught.value


class Reached:
    """A machine that has been greeted, and a connection to its host."""

    def __init__(self, stream, info):
        self.stream, self.info = stream, info
        multiplexer = Multiplexer(stream)
        self.lost, self._tunnel = asyncio.create_task(multiplexer.run()), multiplexer.open("host")

    async def ask(self, op, body=b"", **params):
        self._tunnel.write(wire.encode({"id": next(_numbers), "op": op, **params}, body))
        return await wire.read_frame(self._tunnel.reader)

    async def host_pid(self):
        return (await self.ask("hello")).header["pid"]


@contextlib.asynccontextmanager
async def reach(links, machine, *, patiently=False):
    async def attempt():
        with contextlib.suppress(*[LinkError] if patiently else []):
            return await links.open(machine)

    stream = await eventually(attempt, f"a link to {machine}")
    try:
        reached = Reached(stream, await greeting.greet(stream, "test", machine))
        await reached.host_pid()  # A host hangs up on a connection that never speaks.
        yield reached
    finally:
        await stream.close()
    await reached.lost
