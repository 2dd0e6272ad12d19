"""Messages written while the bot was not connected."""

import pytest

from gateway.kit import retrying
from gateway.testing import eventually
from tests.support.chat_inlet import running

THREAD = 1_100_000_000_000_000_777


@pytest.fixture
async def was_running(api, channel, inlet):
    """The bot has been started once, and is down."""
    async with running(channel, inlet):
        await eventually(lambda: api.commands)


async def read_up_to(inlet, message):
    await eventually(lambda: f'"{message.id}"' in inlet.data.values())


async def test_nothing_from_before_the_first_start_is_replayed(api, channel, inlet):
    for chat in (api.dm(), api.group()):
        api.user_says(chat, "ancient")
    async with running(channel, inlet):
        for chat in (api.dm(), api.group()):
            api.user_says(chat, "new")
        await eventually(lambda: inlet.texts.count("new") == 2)
    assert inlet.texts == ["new", "new"]


@pytest.mark.usefixtures("was_running")
async def test_chats_that_have_no_cursor_yet_are_read(api, channel, inlet):
    inlet.data.pop("dms", None)
    api.user_says(api.dm(), "dm")
    api.user_says(api.group(), "channel")
    api.user_says(api.group(), "thread", thread_id=THREAD)
    async with running(channel, inlet):
        await eventually(lambda: len(inlet.messages) == 3)
    assert {(m.text, m.private, m.threaded) for m in inlet.messages} == {
        ("dm", True, False),
        ("channel", False, False),
        ("thread", False, True),
    }


async def test_a_live_message_waits_for_every_page_before_it(api, channel, inlet):
    async with running(channel, inlet):
        await read_up_to(inlet, api.user_says(api.dm(), "seen"))
    missed = [api.user_says(api.dm(), f"missed {n}").text for n in range(230)]
    api.fail_next("getMessages", 502)
    async with running(channel, inlet):
        api.user_says(api.dm(), "live")
        await inlet.got("live")
        await read_up_to(inlet, api.user_says(api.dm(), "last"))
    assert inlet.texts == ["seen", *missed, "live", "last"]


async def test_a_session_that_cannot_be_resumed_loses_nothing(api, channel, inlet):
    async with running(channel, inlet):
        await read_up_to(inlet, api.user_says(api.group(), "before"))
        api.gateway.invalidate_session()
        api.user_says(api.group(), "between")
        await inlet.got("between")
    assert inlet.texts == ["before", "between"]


async def test_a_message_that_could_not_be_stored_is_not_passed_over(
    api, channel, inlet, monkeypatch
):
    monkeypatch.setattr(retrying, "_RETRIES", 0)
    with pytest.RaisesGroup(pytest.RaisesExc(OSError, match="disk full")):
        async with running(channel, inlet):
            await read_up_to(inlet, api.user_says(api.dm(), "zero"))
            inlet.failures = 1
            api.user_says(api.dm(), "one")
            api.user_says(api.dm(), "two")
            await inlet.got("never")
    async with running(channel, inlet):
        await inlet.got("two")
    assert inlet.texts[:3] == ["zero", "one", "two"]


@pytest.mark.usefixtures("was_running")
@pytest.mark.parametrize("options", [{"allow_roles": [42], "threads": True}])
async def test_roles_are_known_for_history(api, channel, inlet):
    api.roles[7] = [42]
    missed = api.user_says(api.group(), f"{api.mention} missed", user_id=7)
    async with running(channel, inlet):
        message = await inlet.got("missed")
    assert (message.sender.roles, message.chat) == (("42",), str(missed.id))


async def test_somebody_paired_since_and_an_archived_thread_are_read(api, channel, inlet):
    async with running(channel, inlet):
        await read_up_to(inlet, api.user_says(api.dm(7), "pair me"))
        await read_up_to(inlet, api.user_says(api.group(), f"{api.mention} hi", thread_id=THREAD))
    inlet.allows = lambda sender: True
    api.user_says(api.dm(7), "paired")
    api.user_says(api.group(), "buried", thread_id=THREAD)
    api.chats[THREAD].archived = True
    async with running(channel, inlet):
        await inlet.got("paired")
        assert (await inlet.got("buried")).threaded
    assert inlet.texts.count("pair me") == 1


@pytest.mark.usefixtures("was_running")
async def test_quiet_and_forbidden_channels_cost_little(api, channel, inlet):
    inlet.allows = lambda sender: False  # Keeps DMs out of it.
    api.add_chat(11)
    api.user_says(12, "hidden")
    api.user_says(13, "open")
    api.calls.clear()
    api.fail_next("getMessages", 403)
    async with running(channel, inlet):
        await inlet.got("open")
    assert [c.params["channel_id"] for c in api.calls if c.method == "getMessages"] == [12, 13]
