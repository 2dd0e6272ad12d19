from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from gateway.hosts.client import HostClient
from tests.host.hosts import ScratchHosts
from tests.host.services import ServiceClient


@pytest.fixture
async def hosts(tmp_path: Path) -> AsyncIterator[ScratchHosts]:
    hosts = ScratchHosts(tmp_path)
    yield hosts
    await hosts.close()


@pytest.fixture
def client(hosts: ScratchHosts) -> HostClient:
    """A gateway's client, which starts a host with the default limits on first use."""
    return hosts.client(controller=True)


@pytest.fixture
def services(hosts: ScratchHosts, client: HostClient) -> ServiceClient:
    return ServiceClient(client, hosts.directory)
