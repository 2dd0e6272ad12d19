"""A gateway that has just started, and has yet to hear from a machine."""

import asyncio
import os
import sys
from types import SimpleNamespace

import pytest

from gateway.base import serial
from gateway.base.events import EventBus
from gateway.config.machines import MachineInfo
from gateway.config.model import LiveConfig
from gateway.host import wire
from gateway.hosts.client import stop_everything
from gateway.hosts.connection import connect
from gateway.hosts.remote import RemoteClient
from gateway.links import greeting
from gateway.links.stream import LinkError
from gateway.sandboxes.hosts import Hosts
from tests.machines.link_helpers import config_of


async def test_a_command_that_has_waited_gets_the_machines_environment(gateway, tmp_path):
    config = LiveConfig(config_of(gateway))

    class Greeted:
        python = sys.executable

        async def dial(self, socket, hello):
            variables = {"PATH": os.defpath, "WHERE": "over-there"}
            config.learn(MachineInfo(name="build", environment=variables))
            return await connect(tmp_path, hello, start=True)

    try:
        async with RemoteClient(Greeted()) as host:
            workspace = Hosts(config.on("build"), host, EventBus()).workspace(None, tmp_path)
            completed = await workspace.run(["printenv", "WHERE"], timeout=60)
    finally:
        await stop_everything(tmp_path)
    assert completed.stdout == "over-there\n"


async def test_what_a_machine_says_of_itself_is_kept_short():
    def answering(header, body=b""):
        stream = SimpleNamespace(reader=asyncio.StreamReader(wire.MAX_FRAME), write=lambda _: None)
        stream.reader.feed_data(wire.encode(header, body))
        return stream

    long = "x" * 10_000
    with pytest.raises(LinkError) as refused:
        await greeting.greet(answering({"error": long}), "id", "build")
    body = serial.dump(MachineInfo(name="build", version=long, platform=long)).encode()
    info = await greeting.greet(answering({}, body), "id", "build")
    assert max(map(len, (str(refused.value), info.version, info.platform))) <= 500
