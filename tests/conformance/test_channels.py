from contextlib import asynccontextmanager
from typing import ClassVar

from gateway.testing.channel_conformance import ChannelConformance
from tests.support.platforms import Discord, Line, Slack, Telegram


class OnStandIn(ChannelConformance):
    @asynccontextmanager
    async def stand_in(self):
        async with self.kind.server() as api:
            api.flood_control = True
            yield self.kind(api)


class TestTelegram(OnStandIn):
    kind = Telegram
    cannot: ClassVar = {"exactly once": "A send has no key, and a bot cannot read history."}


class TestDiscord(OnStandIn):
    kind = Discord


class TestSlack(OnStandIn):
    kind = Slack


class TestLine(OnStandIn):
    kind = Line
    cannot: ClassVar = {
        "downtime": "There is no history, and redelivery is promised neither in time nor in order.",
        "edits": "A message cannot be changed or deleted.",
        "exactly once": "A push has a retry key, but a reply has none.",
    }

    async def test_downtime_costs_nothing_that_line_redelivers(self):
        self.cannot = {}  # The stand-in redelivers in order, and never gives up.
        await self.test_what_is_sent_during_downtime_is_answered_in_order()
