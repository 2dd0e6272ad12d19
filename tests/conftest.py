import gc
import os

import pytest

pytest.register_assert_rewrite("gateway.testing", "tests.support")

from gateway.testing import Installation, ModelAPI  # noqa: E402
from tests.support.platforms import ALL_PLATFORMS, PLATFORMS  # noqa: E402

# A channel that runs within a test would reach its stand-in through this machine's proxy.
os.environ["no_proxy"] = "localhost,127.0.0.1"

#: No test reaches a public server. Importing aiohttp would read the system's root certificates
#: twice, and each channel once more, which takes a tenth of a second in all.
NO_ROOTS = {"SSL_CERT_FILE": os.devnull}
os.environ |= NO_ROOTS


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting makes objects that last, which the garbage collector would scan over and over."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.fixture
async def model():
    async with ModelAPI("unscripted") as server:
        yield server


@pytest.fixture
async def gateway(model):
    """Configured but not started, so that a test can change `gateway.config` first."""
    async with Installation(model) as installation:
        installation.env |= NO_ROOTS
        yield installation
        print(installation.log)


@pytest.fixture
def chat(gateway):
    """The admin's private chat."""
    return gateway.chat()


@pytest.fixture(params=PLATFORMS)
async def platform(request, gateway):
    kind = ALL_PLATFORMS[request.param]
    async with kind.server() as api:
        yield kind(api).install(gateway)
