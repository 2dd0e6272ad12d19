import pytest

from tests.support.machines import LINKS, Machines


@pytest.fixture
async def machines(gateway):
    async with Machines(gateway) as machines:
        yield machines


async def run_main_on(gateway, machines, link):
    machine = await machines.add("build", link)
    gateway.agent |= {"machine": "build", "workspace": str(machine.workspace)}
    return machine


@pytest.fixture
async def build(gateway, machines):
    """The machine on which the agent "main" runs."""
    return await run_main_on(gateway, machines, "nats")


@pytest.fixture(params=LINKS)
async def build_over_either(request, gateway, machines):
    """`build`, for what depends on the link."""
    return await run_main_on(gateway, machines, request.param)
