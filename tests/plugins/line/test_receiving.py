"""Webhooks, and what the gateway gets from each kind of event."""

import base64
import hmac
import json

import aiohttp
import pytest

from gateway.api import Button, ChannelError, Refused, Webhook
from gateway.testing import eventually
from gateway_line import delivery
from tests.support.chat_inlet import outgoing

BUTTONS = ((Button("Allow", "/answer 1 allow @abc123"),),)


def signature(secret, body):
    return base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()


async def post(api, body, signed=None):
    signed = signature(api.secret, body) if signed is None else signed
    headers = {"X-Line-Signature": signed} if signed else {}
    async with aiohttp.request("POST", api.webhook_url, data=body, headers=headers) as response:
        return response.status


def event(api, content, **fields):
    source = {"type": "user", "userId": api.user_id}
    message = {"id": "1", "type": "text"} | content
    return {"type": "message", "timestamp": 1000, "source": source, "message": message} | fields


def body_of(*events):
    return json.dumps({"events": events}).encode()


async def test_only_a_signed_body_is_read(api, bot):
    body = body_of(event(api, {"text": "hello"}))
    for wrong in (signature("another secret", body), signature(api.secret, body + b" "), "", "é日"):
        assert await post(api, body, wrong) == 401
    assert not bot.channel.verify(Webhook(body, {"X-Line-Signature": "\udcff"}))
    assert await post(api, b"not JSON", "wrong") == 401
    assert [await post(api, b) for b in (b"not JSON", b"[]", body_of())] == [400, 400, 200]
    assert bot.inlet.messages == []
    assert (await post(api, body), bot.inlet.texts) == (200, ["hello"])


async def test_a_malformed_event_costs_no_other_and_its_sender_is_told_if_known(api, bot):
    events = [
        event(api, {"text": "first"}),
        None,
        event(api, {"text": "nowhere"}, source={}),
        {"type": "postback", "source": {"type": "user", "userId": api.user_id}},
        event(api, {"text": None}),
        event(api, {"type": "hologram"}),
        event(api, {"text": "last"}),
    ]
    assert await post(api, body_of(*events)) == 200
    read = [(m.text, m.unreadable) for m in bot.inlet.messages]
    assert read == [("first", False), ("", True), ("", True), ("last", False)]


async def test_events_are_stored_in_order_before_the_200_and_before_any_reply(api, bot):
    await bot.send("card", buttons=BUTTONS)
    inlet = bot.inlet
    inlet.toast = "You are not allowed to use this bot."
    inlet.gate.clear()
    with api.together():
        api.user_says(bot.dm, "before")
        api.press(bot.shown()[0], "Allow")
        api.user_says(bot.dm, "after")
    await eventually(lambda: inlet.attempts or inlet.presses, changed=inlet.changed)
    assert (inlet.presses, api.deliveries) == ([], [])
    api.delay_next("reply", 3600, after_effect=True)
    inlet.gate.set()
    await eventually(lambda: api.replies, changed=api.changed)
    assert inlet.texts == ["before", "after"]
    [press] = inlet.presses
    assert (press.data, press.sender.name, press.private) == (BUTTONS[0][0].data, "User 0", True)
    assert bot.sent()[-1] == ("reply", inlet.toast)


async def test_a_reply_that_hangs_does_not_cost_the_webhook_its_200(api, bot, monkeypatch):
    monkeypatch.setattr(delivery, "_TELL_TIMEOUT", 0.01)
    await bot.send("card", api.group(), buttons=BUTTONS)
    api.delay_next("reply", 3600)
    api.press(bot.shown(api.group())[0], "Allow", anonymous=True)
    await api.wait_until_delivered()
    assert [each.status for each in api.deliveries] == [200]


@pytest.mark.parametrize("place", ["group", "room"])
async def test_who_is_addressed_in_a_group(api, bot, place):
    chat, at = getattr(api, place)(), api.mention
    for said, text, addressed in [
        ("small talk", "small talk", False),
        (f"🙂👨‍👩‍👧 {at} look 🙂 {at}", "🙂👨‍👩‍👧 look 🙂", True),
        (f"{at}\u3000/status", "/status", True),
        ("/diff turn", "/diff turn", True),
        ("/usr/bin is full", "/usr/bin is full", False),
    ]:
        got = await bot.hears(said, chat, user_id=api.person(1))
        assert (got.text, got.addressed, got.private, got.chat) == (text, addressed, False, chat)
        assert got.sender.name == "User 1"
    assert (await bot.hears(at, chat, anonymous=True)).sender.id == ""


async def test_a_quote_of_the_bot_addresses_it_even_after_a_restart(api, bot):
    group = api.group()
    [part] = bot.channel.render("word " * 1500)
    sent = await bot.send(part.text[:20], group)
    got = await bot.hears("and?", group, reply_to=sent)
    assert (got.addressed, got.quote.id, got.quote.text) == (True, sent, part.text[:20])

    sent = await bot.send(outgoing(part), group)
    await bot.restart()
    got = await bot.hears("and?", group, reply_to=bot.shown(group)[-2])  # Its first half.
    assert (got.addressed, got.quote.id, got.quote.author) == (True, sent, "the bot")


async def test_a_quote_of_a_person_brings_their_picture_until_it_is_unsent(api, bot):
    photo = api.user_sends_file(group := api.group(), "", b"picture", kind="photo")
    got = await bot.hears("look", group, reply_to=photo)
    assert (got.addressed, got.quote.author) == (False, "User 0")
    assert [file.ref for file in got.quote.attachments] == [photo.id]
    api.user_unsends(photo)
    assert (await bot.hears("look", group, reply_to=photo)).quote.attachments == ()


async def test_an_anonymous_press_gets_a_command_to_copy(api, bot):
    await bot.send("card", group := api.group(), buttons=BUTTONS)
    api.press(bot.shown(group)[0], "Allow", anonymous=True)
    await api.wait_until_delivered()
    assert (bot.sent(group)[-1], bot.inlet.presses) == (("reply", "/answer 1 allow"), [])


async def test_what_is_not_plain_text(api, bot):
    sticker = {"type": "sticker", "packageId": "1", "stickerId": "2"}
    sticker["stickerResourceType"] = "STATIC"
    elsewhere = {"type": "external", "originalContentUrl": "https://example.org/a.jpg"}
    for content in (
        sticker,
        sticker | {"keywords": ["OK", "yes"]},
        {"type": "location", "title": "Office", "latitude": 35.5, "longitude": 139.5},
        {"type": "image", "contentProvider": elsewhere},
    ):
        api.user_sends(bot.dm, content)
    api.user_sends(bot.dm, {"type": "text", "text": "for another module"}, mode="standby")
    api.block(bot.dm)
    api.block(bot.dm, False)
    assert [(m.text, m.attachments) for m in await bot.received()] == [
        ("[A sticker]", ()),
        ("[A sticker: OK, yes]", ()),
        ("[A location: Office; 35.5, 139.5]", ()),
        ("[A link to photo.jpg: https://example.org/a.jpg]", ()),
    ]


async def test_an_edit_is_a_revision_of_its_message(api, bot):
    api.user_edits(api.user_says(api.group(), "frist"), f"{api.mention} first")
    first, edit = await bot.received()
    assert (edit.id, edit.text, edit.addressed) == (first.id, "first", True)
    assert edit.revision and not first.revision


async def test_a_set_of_pictures_is_an_album_whose_names_give_the_order(api, bot):
    for index in (2, 1):
        content = {"type": "image", "imageSet": {"id": "set", "index": index, "total": 2}}
        api.user_sends(bot.dm, content, data=b"picture")
    got = [(m.album, m.attachments[0].name, m.attachments[0].kind) for m in await bot.received()]
    assert got == [("set", "photo-2.jpg", "image"), ("set", "photo-1.jpg", "image")]


async def test_a_voice_note_is_fetched_once_it_is_ready_and_until_it_is_gone(api, bot, tmp_path):
    sent = api.user_sends_file(bot.dm, "", b"sound", kind="voice", not_ready=1)
    [voice], target = (await bot.received())[0].attachments, tmp_path / "voice"
    with pytest.raises(ChannelError, match="still preparing") as caught:
        await bot.channel.download(voice, target)
    await bot.channel.download(voice, target)
    assert (caught.type, voice.kind, target.read_bytes()) == (ChannelError, "voice", b"sound")
    api.user_unsends(sent)
    with pytest.raises(Refused, match="no longer has it"):
        await bot.channel.download(voice, target)


async def test_a_name_that_cannot_be_looked_up_costs_no_message(api, bot):
    api.fail_next("profile", 404)
    assert (await bot.hears()).sender.name == api.user_id
