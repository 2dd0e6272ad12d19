import asyncio
import time

import pytest

from gateway.api import Button, ChannelError, Quote
from gateway.testing import eventually
from gateway_discord.connection import identify_delay
from gateway_discord.menu import sync_commands
from tests.support.chat_inlet import outgoing, running

THREAD = 1_100_000_000_000_000_777
STOP = ((Button("Stop", "/stop"), Button("Halt", "/stop")),)
with_threads = pytest.mark.parametrize("options", [{"threads": True}])


def count(api, method: str) -> int:
    return sum(call.method == method for call in api.calls)


async def test_a_direct_message_with_a_file(api, channel, inlet, tmp_path):
    async with running(channel, inlet):
        api.user_sends_file(api.dm(), "a.ogg", b"ogg", kind="voice")
        sent = api.user_sends_file(api.dm(), "a.png", b"png", caption="look")
        message = await inlet.got("look")
    assert (message.id, message.chat, message.private) == (str(sent.id), str(api.dm()), True)
    assert message.sender.id == str(api.user_id) and abs(message.sent_at - time.time()) < 60
    assert [m.attachments[0].kind for m in inlet.messages] == ["voice", "image"]
    await channel.download(message.attachments[0], tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"png"


async def test_what_addresses_the_bot_in_a_channel(api, channel, inlet):
    group = api.group()
    api.other_bots.add(5)
    async with running(channel, inlet):
        answer = await channel.send(str(group), outgoing("an answer"))
        for text in ("chatter", f"{api.mention} ask <@7>", f"<@&{api.bot_role_id}> hi", "/stop"):
            api.user_says(group, text)
        api.user_says(group, f"{api.mention} beep", user_id=5)
        api.user_says(group, "a reply", reply_to=int(answer))
        reply = await inlet.got("a reply")
    assert [(m.text, m.addressed) for m in inlet.messages] == [
        ("chatter", False),
        ("ask @user7", True),
        ("hi", True),
        ("/stop", True),
        ("a reply", True),
    ]
    assert {(m.chat, m.private) for m in inlet.messages} == {(str(group), False)}
    assert reply.quote == Quote(api.username, "an answer", id=answer)


async def test_edits_in_a_thread(api, channel, inlet):
    async with running(channel, inlet):
        sent = api.user_says(api.group(), "one", thread_id=THREAD)
        first = await inlet.got("one")
        api.user_edits(sent, "two")
        edit = await inlet.got("two")
    assert (first.chat, first.threaded, first.revision) == (str(THREAD), True, None)
    assert (edit.id, edit.chat) == (first.id, first.chat) and edit.revision


@with_threads
async def test_only_an_allowed_mention_opens_a_thread(api, channel, inlet):
    group = api.group()
    async with running(channel, inlet):
        api.user_says(group, f"{api.mention} intrude", user_id=7)
        api.user_says(group, f"{api.mention} /stop")
        api.user_says(group, f"{api.mention} /start")
        start = api.user_says(group, f"{api.mention} fix the build")
        first = await inlet.got("fix the build")
        api.user_says(group, "and the tests", thread_id=start.id)
        await inlet.got("and the tests")
    assert [m.chat for m in inlet.messages] == [str(group)] * 3 + [str(start.id)] * 2
    assert first.threaded and not first.quotable
    assert api.chats[start.id].name == "fix the build" and count(api, "startThread") == 1


@with_threads
async def test_a_thread_whose_creation_went_unconfirmed_is_used(api, channel, inlet):
    api.drop_next("startThread", after_effect=True)
    async with running(channel, inlet):
        start = api.user_says(api.group(), f"{api.mention} hi")
        assert (await inlet.got("hi")).chat == str(start.id)


@with_threads
async def test_without_the_right_to_open_threads_it_answers_in_place(api, channel, inlet):
    api.fail_next("startThread", 403)
    async with running(channel, inlet):
        api.user_says(api.group(), f"{api.mention} hi")
        assert (await inlet.got("hi")).chat == str(api.group())


async def test_a_slash_command_leaves_nothing_behind(api, channel, inlet):
    async with running(channel, inlet):
        await eventually(lambda: api.commands)
        inlet.gate.clear()
        await api.wait_for_answer(api.user_command(api.group(), "queue", {"text": "it"}))
        inlet.gate.set()
        command = await inlet.got("/queue it")
        await channel.send(command.chat, outgoing("Held."))
        await eventually(lambda: [m.text for m in api.messages(api.group())] == ["Held."])
    assert command.addressed and not command.quotable and command.chat == str(api.group())
    assert api.rejected == []


async def test_a_command_says_at_once_that_the_bot_may_not_write(api, channel, inlet, monkeypatch):
    monkeypatch.setattr("tests.support.discord_chats.PERMISSIONS", "0")
    async with running(channel, inlet):
        await eventually(lambda: api.commands)
        api.user_command(api.group(), "stop")
        await eventually(
            lambda: [m for m in api.messages(api.group()) if "may not write" in m.text]
        )


async def test_slash_commands_are_registered_only_when_changed(api, channel, inlet):
    for commands in ({"stop": "End"}, {"stop": "End", "No Good": "x"}, {"stop": "End it"}):
        await sync_commands(channel._rest, str(api.bot_id), commands)
    assert count(api, "overwriteCommands") == 2
    assert api.commands[None][0]["description"] == "End it"


@pytest.mark.parametrize("toast", ["", "Stopped"])
async def test_a_button_from_before_the_connection_works(api, channel, inlet, toast):
    inlet.toast = toast
    await channel.send(str(api.dm()), outgoing("working", buttons=STOP))
    async with running(channel, inlet):
        press = await api.wait_for_answer(api.press(api.messages(api.dm())[0], "Halt"))
    assert (press.answer or "") == toast
    assert [(p.chat, p.data, p.private) for p in inlet.presses] == [(str(api.dm()), "/stop", True)]


async def test_a_slow_press_is_acknowledged_first(api, channel, inlet):
    inlet.toast = "Stopped"
    await channel.send(str(api.dm()), outgoing("working", buttons=STOP))
    async with running(channel, inlet):
        inlet.gate.clear()
        await api.wait_for_answer(api.press(api.messages(api.dm())[0], "Stop"))
        inlet.gate.set()
        told = await eventually(lambda: [m for m in api.messages(api.dm()) if "Stopped" in m.text])
        assert told[0].from_bot and told[0].ephemeral


async def test_an_outage_is_reported_and_the_session_resumed(api, channel, inlet):
    async with running(channel, inlet):
        api.outage(60, 502)
        api.user_says(api.group(), "meanwhile")
        await eventually(lambda: inlet.troubles)
        api.outage(0)
        await inlet.got("meanwhile")
        await eventually(lambda: inlet.healthy)
    assert (count(api, "identify"), count(api, "resume")) == (1, 1)


async def test_heartbeats_keep_a_quiet_channel_healthy(api, channel, inlet):
    api.gateway.heartbeat_seconds = 0.5
    async with running(channel, inlet):
        await eventually(lambda: api.commands)
        inlet.healthy = False
        await eventually(lambda: inlet.healthy)


async def test_a_missing_intent_is_explained(api, channel, inlet):
    api.gateway.allowed_intents = 0
    with pytest.raises(ChannelError, match="Message Content Intent"):
        await channel.run(inlet)
    assert "Bot page" in inlet.troubles[-1]
    assert [finding.level for finding in await channel.check()] == ["ok", "error"]


@pytest.mark.parametrize("options", [{"token": "a.wrong.token"}])
async def test_a_wrong_token_is_explained(channel, inlet):
    with pytest.raises(ChannelError, match="rejected the bot token"):
        await channel.run(inlet)
    assert [finding.level for finding in await channel.check()] == ["error"]


async def test_a_crash_loop_waits_before_identifying(api, channel, inlet):
    await inlet.remember("sessions", [time.time()] * 40)
    task = asyncio.create_task(channel.run(inlet))
    assert "40 times" in (await eventually(lambda: inlet.troubles))[0]
    task.cancel()
    await asyncio.wait([task])
    assert count(api, "identify") == 0


def test_ordinary_restarts_do_not_wait_and_a_loop_stays_under_the_daily_limit():
    assert identify_delay([time.time()] * 10) == 0
    assert 86400 / identify_delay([time.time()] * 30) < 1000
