"""A whole gateway, on what tests/outbox shows of the outbox alone."""

import asyncio

import pytest

from gateway.testing import Say


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_stopping_is_answered_ahead_of_a_backlog(gateway, model, chat):
    model.script("cue-work", Say("never", gate=asyncio.Event()))
    await gateway.start()
    chat.say("cue-work")
    await model.wait_for("cue-work")
    for number in range(60):
        await gateway.call("send", text=f"news {number}", notice=True)

    for answer in ("Stopped", "No turn is running"):
        chat.say("/stop")
        await chat.sees(answer)
    assert not chat.shown("news 59")


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_the_admin_is_told_of_a_group_that_is_closed(gateway, platform, chat):
    group = platform.group()
    await gateway.start()
    platform.api.block(int(group.id))
    await gateway.call("send", text="news", notice=True, to=f"telegram:{group.id}")
    assert group.id in (await chat.sees("are not arriving")).text
