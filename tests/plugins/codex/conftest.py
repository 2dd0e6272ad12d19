import pytest

from gateway_codex.backend import CodexBackend
from tests.agents import use_codex
from tests.agents.driver import Driver, launch_of


@pytest.fixture
def launch(gateway):
    use_codex(gateway)
    return lambda **fields: launch_of(CodexBackend(), gateway, **fields)


@pytest.fixture
def codex(launch, model):
    return lambda **fields: Driver(CodexBackend(), launch(**fields), model)
