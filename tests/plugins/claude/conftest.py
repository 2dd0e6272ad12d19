import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from gateway.testing.model_api import ModelAPI, claude_binary
from tests.plugins.claude.driver import Claude


@pytest.fixture
async def model() -> AsyncIterator[ModelAPI]:
    async with ModelAPI() as model:
        yield model


@pytest.fixture
async def claude(tmp_path: Path, model: ModelAPI) -> AsyncIterator[Claude]:
    home, workspace = tmp_path / "home", tmp_path / "shop"
    workspace.mkdir()
    env = model.claude_env(home)
    env["PATH"] = f"{claude_binary().parent}:{env['PATH']}"
    claude = Claude(home, workspace, model, env)
    yield claude
    await asyncio.gather(*(agent.stop(kill=True) for agent in claude.agents))
    for agent in claude.agents:
        agent.check_turns()
