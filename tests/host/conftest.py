from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from gateway.hosts.client import HostClient
from tests.host.bench import Bench
from tests.host.rig import Rig


@pytest.fixture
async def rig(tmp_path: Path) -> AsyncIterator[Rig]:
    rig = Rig(tmp_path)
    yield rig
    await rig.close()


@pytest.fixture
def client(rig: Rig) -> HostClient:
    """A gateway's client, which starts a host with the default limits on first use."""
    return rig.client(controller=True)


@pytest.fixture
def bench(rig: Rig, client: HostClient) -> Bench:
    return Bench(client, rig.directory)
