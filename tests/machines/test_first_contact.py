"""A gateway that has just started, and has yet to hear from a machine."""

import os
import sys

from gateway.base.events import EventBus
from gateway.config.machines import MachineInfo
from gateway.config.model import LiveConfig
from gateway.hosts.client import stop_everything
from gateway.hosts.connection import connect
from gateway.hosts.remote import RemoteClient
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
