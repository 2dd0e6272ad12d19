"""The month's pushes: the warnings, and what people see once there are none."""

import asyncio
from datetime import datetime

import pytest

from gateway.api import Unreachable, WrongToken
from gateway.testing import eventually
from gateway_line import channel, quota
from tests.support.chat_inlet import outgoing, running

FETCH = "Get waiting messages"


async def looked_again(bot):
    """Wait until the channel has read the quota, and done what follows from that."""
    await eventually(lambda: bot.inlet.healthy, "a look at the quota", changed=bot.inlet.changed)
    bot.inlet.healthy = False


def labels(message):
    return [button.text for button in message.buttons]


async def test_the_admins_are_warned_once_a_month_when_low_and_when_used_up(api, bot, monkeypatch):
    alerts = []

    async def alert(markdown, key):
        alerts.append(markdown)

    monkeypatch.setattr(bot.inlet, "alert", alert)
    api.quota, api.used = 20, 14
    for _ in range(2):
        async with running(bot.channel, bot.inlet):
            await looked_again(bot)
            for _ in range(3):
                await bot.send("answer")
                await looked_again(bot)
        await bot.restart()
    assert [text.split()[2] for text in alerts] == ["16", "20"]

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2100, 1, 1, tzinfo=zone)

    monkeypatch.setattr(quota, "datetime", Later)
    async with running(bot.channel, bot.inlet):
        assert len(alerts) == 3


async def test_with_no_push_left_the_person_is_told_once_before_the_token_ends(
    api, bot, monkeypatch
):
    api.quota = 0
    async with running(bot.channel, bot.inlet):
        await bot.hears()
        await bot.hears()
        await bot.channel.typing(bot.dm)
        assert bot.shown() == []  # The answer may yet come in time.
        monkeypatch.setattr(channel, "_LAST_CHANCE", 60)
        for _ in range(2):
            await bot.channel.typing(bot.dm)
        [notice] = bot.shown()
        assert "used up" in notice.text
        with pytest.raises(Unreachable, match="used up"):
            await bot.send(answer := outgoing("answer"))
        api.press(notice, FETCH)
        await api.wait_until_delivered()
        await bot.send(answer)
    assert (bot.sent()[1], bot.inlet.presses) == (("reply", "answer"), [])


async def test_a_group_that_costs_more_than_is_left_keeps_its_button_for_the_month(api, bot):
    group = api.group()
    api.members[group] |= {api.person(number) for number in range(1, 5)}
    api.quota, api.used = 100, 97

    async def buttons_of_a_reply(chat):
        await bot.hears(chat=chat)
        await bot.send("answer", chat)
        return labels(bot.shown(chat)[-1])

    async def push_to_a_person():
        bot.inlet.healthy = False
        await bot.send("cheap")
        await looked_again(bot)

    async with running(bot.channel, bot.inlet):
        with pytest.raises(Unreachable):
            await bot.send("dear", group)
        await push_to_a_person()
        assert (await buttons_of_a_reply(group), await buttons_of_a_reply(bot.dm)) == ([FETCH], [])
        api.used = 0
        await push_to_a_person()
        assert await buttons_of_a_reply(group) == []


async def test_a_send_that_fails_ends_the_channels_health(api, bot):
    """`run` raising is what `gateway status` shows."""
    async with asyncio.timeout(10):
        with pytest.raises(ExceptionGroup) as caught:
            async with running(bot.channel, bot.inlet):
                api.token = "another-token"
                with pytest.raises(WrongToken):
                    await bot.send("answer")
                await asyncio.Future()
    assert caught.group_contains(WrongToken, match="Issue one")
