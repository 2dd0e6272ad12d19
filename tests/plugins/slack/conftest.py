import pytest

from gateway_slack.channel import SlackChannel
from tests.support.slack_api import SlackAPI
from tests.support.slack_bot import SlackInlet, settings_for


@pytest.fixture
async def api():
    async with SlackAPI() as api:
        yield api


@pytest.fixture
async def channel(api):
    channel = SlackChannel(settings_for(api))
    yield channel
    await channel.close()


@pytest.fixture
def inlet(api):
    return SlackInlet(settings_for(api))
