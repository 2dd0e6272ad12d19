from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from gateway.testing.model_api import ModelAPI, claude_binary
from tests.plugins.claude.agent import Claude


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
    async with AsyncExitStack() as running:
        yield Claude(home, workspace, model, env, running)
