import pytest

pytest.register_assert_rewrite("gateway.testing", "tests.support")

from gateway.testing import Installation, ModelAPI  # noqa: E402


@pytest.fixture
async def model():
    async with ModelAPI("unscripted") as server:
        yield server


@pytest.fixture
async def gateway(model):
    """Configured but not started, so that a test can change `gateway.config` first."""
    async with Installation(model) as installation:
        yield installation
        print(installation.log)


@pytest.fixture
def chat(gateway):
    """The admin's private chat."""
    return gateway.chat()
