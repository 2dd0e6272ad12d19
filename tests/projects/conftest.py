import os
from types import SimpleNamespace

import pytest

from gateway.api import AgentSettings
from gateway.config.model import LiveConfig
from gateway.projects.catalog import Catalog
from gateway.store.database import Database


@pytest.fixture
def config(tmp_path):
    """The agent "main" works in code/shop, and its state directory is reached through a link."""
    (tmp_path / "real-state").mkdir()
    (tmp_path / "state").symlink_to("real-state")
    agent = AgentSettings(backend="claude", workspace=tmp_path / "code/shop")
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    return SimpleNamespace(
        state_dir=tmp_path / "state",
        agents={"main": agent},
        environment=lambda _: env,
        machine_name=None,
        is_confined=lambda _: False,
    )


@pytest.fixture
async def catalog(config, tmp_path):
    async with Database(tmp_path / "gateway.db") as db:
        yield Catalog(LiveConfig(config), db, None)
