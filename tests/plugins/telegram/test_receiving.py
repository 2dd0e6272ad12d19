import asyncio

import pytest

from gateway.api import Button, ChannelError, Moved, Quote, Refused, Sender, StoreError
from gateway.testing import eventually
from tests.support.chat_inlet import RecordingInlet, outgoing, running

STOP = ((Button("Stop", "/stop"),),)


async def test_a_direct_message(api, channel, inlet):
    async with running(channel, inlet):
        sent = api.user_says(api.dm(), "hello")
        message = await inlet.got("hello")
    assert (message.id, message.chat, message.private) == (str(sent.id), "1001", True)
    assert message.sender == Sender("1001", "User1001")
    assert not (message.threaded or message.continues or message.revision or message.quote)


async def test_an_update_is_confirmed_only_once_stored(api, channel, inlet):
    inlet.failures = 1
    api.user_says(api.dm(), "precious")
    with pytest.raises(OSError, match="disk full"):
        await channel.run(inlet)
    assert len(api.pending_updates) == 1

    async with running(channel, inlet):
        await eventually(lambda: not api.pending_updates)
    assert inlet.texts == ["precious"]


@pytest.mark.parametrize("move", ["forum", "supergroup"])
async def test_a_move_that_cannot_be_stored_holds_back_no_stop(api, channel, inlet, move):
    async def moved(old, new):
        raise StoreError("locked")

    inlet.moved = moved
    async with running(channel, inlet):
        if move == "forum":
            api.user_says(api.group(), "chatter", thread_id=1)
        else:
            api.migrate(api.add_chat(-5).id)
        api.user_says(api.dm(), "/stop")
        await inlet.got("/stop")
        await eventually(lambda: inlet.troubles == ["locked"], "the trouble", changed=inlet.changed)
    assert len(api.pending_updates) > 1


async def test_an_earlier_programs_filter_is_replaced(api, channel, inlet):
    api._allowed_updates = ["poll"]
    async with running(channel, inlet):
        await api.wait_until_connected()
        api.user_says(api.dm(), "hello")
        await inlet.got("hello")


async def test_unreadable_updates_spare_the_rest(api, channel, inlet):
    api.user_sends_raw(api.dm(), chat="nonsense", text="beyond help")
    api.user_sends_raw(api.dm(), photo=[{"width": 1}], caption="look")
    api.user_says(api.dm(), "after")
    async with running(channel, inlet):
        await eventually(lambda: not api.pending_updates)
    assert [(m.text, m.unreadable) for m in inlet.messages] == [("look", True), ("after", False)]


async def test_what_addresses_the_bot_in_a_group(api, channel, inlet):
    group = api.group()
    answer = await channel.send(str(group), outgoing("an answer"))
    for text in (
        "chatter",
        f"😀 {api.mention.upper()} hi",
        f"{api.mention} /stop",
        f"/model{api.mention} opus",
        "/queue it",
        "/weather",
        "/stop@another_bot",
    ):
        api.user_says(group, text)
    api.user_sends_raw(group, text="beep", **{"from": {"id": 5, "is_bot": True, "first_name": "B"}})
    api.user_says(group, "a reply", reply_to=int(answer))
    async with running(channel, inlet):
        reply = await inlet.got("a reply")
    assert [(m.text, m.addressed) for m in inlet.messages] == [
        ("chatter", False),
        ("😀 hi", True),
        ("/stop", True),
        ("/model opus", True),
        ("/queue it", True),
        ("/weather", False),
        ("a reply", True),
    ]
    assert (reply.chat, reply.threaded, reply.private) == (str(group), False, False)
    assert reply.quote == Quote("Gateway_Test_Bot", "an answer", id=answer)


@pytest.mark.parametrize(("topic", "thread_id"), [(7, 7), (1, None)])
async def test_a_topic_is_a_chat_of_its_own(api, channel, inlet, topic, thread_id):
    group = api.group()
    api.user_says(group, "hello", thread_id=topic)
    async with running(channel, inlet):
        message = await inlet.got("hello")
    assert (message.chat, message.threaded, message.quote) == (f"{group}_{topic}", True, None)

    await channel.typing(message.chat)
    assert api.is_typing(group, thread_id=topic)
    await channel.send(message.chat, outgoing("hi"))
    assert api.messages(group, from_bot=True)[0].thread_id == thread_id


async def test_a_group_becomes_a_supergroup(api, channel, inlet):
    api.add_chat(-5)
    new = str(api.migrate(-5))
    async with running(channel, inlet):
        await eventually(lambda: not api.pending_updates)
    assert set(inlet.moves) == {("-5", new)} and not inlet.messages
    with pytest.raises(Moved) as moved:
        await channel.send("-5", outgoing("hi"))
    assert moved.value.chat == new


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (
            {
                "text": "😀 docs, x = 1",
                "entities": [
                    {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.org/"},
                    {"type": "pre", "offset": 9, "length": 5, "language": "py"},
                ],
            },
            "😀 [docs](https://a.org/), \n```py\nx = 1\n```",
        ),
        ({"location": {"latitude": 1.5, "longitude": 2.5}}, "[Location: 1.5, 2.5]"),
        ({"dice": {"emoji": "🎲", "value": 3}}, "[Dice 🎲: 3]"),
    ],
)
async def test_what_is_not_plain_text_is_spelt_out(api, channel, inlet, fields, text):
    api.user_sends_raw(api.dm(), **fields)
    async with running(channel, inlet):
        await eventually(lambda: inlet.messages)
    assert inlet.texts == [text]


async def test_forwards_edits_and_split_pastes_are_marked(api, channel, inlet):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Ada"}
    api.user_sends_raw(api.dm(), text="forwarded", forward_origin=origin)
    first = api.user_says(api.dm(), "one")
    api.user_edits(first, "two")
    api.user_edits(first, "three")
    api.user_says(api.dm(), "x" * 4096 + "tail")
    async with running(channel, inlet):
        await inlet.got("tail")
    forward, one, two, three, head, tail = inlet.messages
    assert forward.forwarded_from == "Ada"
    assert one.id == two.id == three.id and len({one.revision, two.revision, three.revision}) == 3
    assert (head.continues, tail.continues) == (True, False)


async def test_files_arrive_and_download(api, channel, inlet, tmp_path):
    api.user_sends_file(api.dm(), "a.jpg", b"jpeg", kind="photo", media_group_id="9")
    api.user_sends_file(api.dm(), "a.ogg", b"ogg", kind="voice")
    api.user_sends_file(api.dm(), "big.bin", bytes(21 << 20))
    api.user_sends_file(api.dm(), "notes.txt", b"notes", caption="read this")
    async with running(channel, inlet):
        await inlet.got("read this")
    photo, voice, big, notes = (message.attachments[0] for message in inlet.messages)
    assert (photo.kind, voice.kind, notes.kind) == ("image", "voice", "file")
    assert (inlet.messages[0].album, notes.name, notes.size) == ("9", "notes.txt", 5)
    await channel.download(notes, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"notes"
    with pytest.raises(Refused, match="too big"):
        await channel.download(big, tmp_path / "big")


async def test_a_press_gets_its_toast(api, channel, inlet):
    inlet.toast = "Stopped. " * 40
    await channel.send(str(api.dm()), outgoing("working", buttons=STOP))
    async with running(channel, inlet):
        press = await api.wait_for_answer(api.press(api.messages(api.dm())[0], "Stop"))
    assert press.answer.startswith("Stopped.")
    assert [(p.chat, p.data, p.sender.id) for p in inlet.presses] == [("1001", "/stop", "1001")]


async def test_a_slow_toast_holds_nothing_up(api, channel, inlet):
    await channel.send(str(api.dm()), outgoing("working", buttons=STOP))
    api.delay_next("answerCallbackQuery", 60)
    press = api.press(api.messages(api.dm())[0], "Stop")
    async with running(channel, inlet):
        await eventually(lambda: not api.pending_updates)
        api.user_says(api.dm(), "next")
        await inlet.got("next")
    assert press.answered_at is None


async def test_the_menu_holds_the_names_that_telegram_takes(api, channel, inlet):
    inlet.commands = {"stop": "End the turn", "code-review": "Review"}
    async with running(channel, inlet):
        menu = await eventually(lambda: api.commands.get(("default", "")))
    assert menu == [{"command": "stop", "description": "End the turn"}]


async def test_a_forums_menu_has_the_skills_of_its_topics_and_follows_every_change(
    api, channel, inlet, monkeypatch
):
    monkeypatch.setattr("gateway_telegram.menus._PAUSE", 0)
    group = api.group()
    api.add_chat(group).forum = True

    async def menu_becomes(*names):
        def listed():
            return [entry["command"] for entry in api.commands.get((f"chat:{group}", ""), ())]

        await eventually(lambda: listed() == list(names), f"the menu {names}")

    def set_skills(topic, **skills):
        inlet.skills_by_chat[f"{group}_{topic}"] = skills
        channel._menus.check(f"{group}_{topic}")

    async with running(channel, inlet):
        set_skills(7, ship="Ships")
        await menu_becomes("stop", "queue", "ship")
        set_skills(8, post="Posts")
        await menu_becomes("stop", "queue", "ship", "post")
        await eventually(lambda: "post" in inlet.data["skills"], "the menu to be stored")
    inlet.commands = {"stop": "End the turn"}
    async with running(channel, inlet):
        await menu_becomes("stop", "ship", "post")
        set_skills(7)
        set_skills(8)
        await menu_becomes()


@pytest.mark.parametrize("status", [None, 502])
async def test_an_outage_is_reported_and_outlived(api, channel, inlet, status):
    async with running(channel, inlet):
        await api.wait_until_connected()
        api.outage(60, status)
        await eventually(lambda: len(inlet.troubles) > 1)
        api.outage(0)
        await eventually(lambda: inlet.healthy, timeout=5)
        api.user_says(api.dm(), "back")
        await inlet.got("back")


@pytest.mark.parametrize("options", [{"token": "1:wrong-secret"}])
async def test_a_wrong_token_is_explained(channel, inlet):
    with pytest.raises(ChannelError, match="rejected the bot token"):
        await channel.run(inlet)
    assert "@BotFather" in inlet.troubles[0]
    assert [finding.level for finding in await channel.check()] == ["error"]


async def test_a_webhook_is_explained_and_left_alone(api, channel, inlet):
    api.webhook_url = "https://example.org/hook"
    task = asyncio.create_task(channel.run(inlet))
    assert "deleteWebhook" in (await eventually(lambda: inlet.troubles))[0]
    task.cancel()
    await asyncio.wait([task])
    assert [finding.level for finding in await channel.check()] == ["ok", "error"]
    assert api.webhook_url


async def test_a_rival_poller_is_explained(api, channel, inlet, settings):
    async with running(channel, inlet):
        await api.wait_until_connected()
        async with running(channel, RecordingInlet(settings)):
            assert "Another program" in (await eventually(lambda: inlet.troubles))[0]
