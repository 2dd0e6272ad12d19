"""The LINE stand-in refuses what LINE refuses, or a channel's tests on it would prove little."""

import asyncio
import uuid

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.support.chat_model import Button
from tests.support.line_api import RATE_LIMIT, SEND, LineAPI
from tests.support.line_schema import sdk
from tests.support.line_sending import MONTHLY_LIMIT

PNG = b"\x89PNG\r\n\x1a\n"
FILES = {"a b.png": PNG, "big.png": PNG + bytes(1_000_000), "notes.txt": b"notes"}


class Bot:
    """The least that a bot does: it takes signed events, serves files and calls the API."""

    def __init__(self, api, http):
        self.api, self.http = api, http
        self.events = []
        self.statuses = []  # For the next webhooks. None is no answer.

    async def webhook(self, request):
        validator = sdk("webhook").SignatureValidator(self.api.secret)
        assert validator.validate(await request.text(), request.headers["X-Line-Signature"])
        status = self.statuses.pop(0) if self.statuses else 200
        if status is None:
            await asyncio.Event().wait()
        if status == 200:
            self.events += (await request.json())["events"]
        return web.Response(status=status)

    async def file(self, request):
        return web.Response(body=FILES[request.match_info["name"]])

    async def call(self, path, body=None, key=None):
        headers = {"Authorization": f"Bearer {self.api.token}"}
        headers |= {"X-Line-Retry-Key": key} if key else {}
        verb, url = "GET" if body is None else "POST", f"{self.api.url}/v2/bot/{path}"
        async with self.http.request(verb, url, json=body, headers=headers) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.read())

    async def push(self, *messages, to=None, key=None):
        return await self.call(
            "message/push", {"to": to or self.api.dm(), "messages": messages}, key
        )

    async def reply(self, event, key=None):
        body = {"replyToken": event["replyToken"], "messages": [text("Hello.")]}
        return await self.call("message/reply", body, key)

    async def last_event(self):
        await self.api.wait_until_delivered()
        return self.events[-1]


@pytest.fixture
async def api():
    async with LineAPI() as api:
        yield api


@pytest.fixture
async def bot(api):
    async with aiohttp.ClientSession() as http:
        bot, app = Bot(api, http), web.Application()
        app.add_routes([web.post("/line", bot.webhook), web.get("/files/{name}", bot.file)])
        async with Server(app) as server:
            api.webhook_url = str(server.make_url("/line"))
            yield bot


def text(words, **more):
    return {"type": "text", "text": words, **more}


def card(words="Run it?", label="Yes", data="yes", **more):
    button = {"type": "button", "action": {"type": "postback", "label": label, "data": data}}
    box = {"type": "box", "layout": "vertical", "contents": [text(words, **more), button]}
    return {"type": "flex", "altText": "A question", "contents": {"type": "bubble", "body": box}}


def template(words, buttons):
    actions = [{"type": "postback", "label": "Yes", "data": "yes"}] * buttons
    content = {"type": "buttons", "text": words, "actions": actions}
    return {"type": "template", "altText": "A question", "template": content}


def image(address):
    return {"type": "image", "originalContentUrl": address, "previewImageUrl": address}


async def test_a_message_at_a_limit_passes_and_one_over_it_does_not(api, bot):
    pairs = [
        ([text("a")] * 5, [text("a")] * 6),
        ([text("🍎" * 2500)], [text("🍎" * 2500 + "a")]),
        ([text("a")], [text("")]),
        ([card(label="a" * 40)], [card(label="a" * 41)]),
        ([card(data="a" * 300)], [card(data="a" * 301)]),
        ([card("あ" * 9000)], [card("あ" * 10_000)]),
        ([card(wrap=True)], [card(warp=True)]),
        ([card()], [card() | {"quoteToken": "a"}]),
        ([template("a" * 160, 4)], [template("a" * 161, 4)]),
        ([template("a", 1)], [template("a", 5)]),
        ([image(f"{api.public_url}/files/a%20b.png")], [image("http://bot.example.org/a.png")]),
    ]
    for good, bad in pairs:
        assert [(await bot.push(*good))[0], (await bot.push(*bad))[0]] == [200, 400], bad
    assert len(api.rejected) == len(api.pushes) == len(pairs)


async def test_a_call_needs_the_token(api, bot):
    async with bot.http.get(f"{api.url}/v2/bot/info") as response:
        assert response.status == 401
    assert (await bot.call("info"))[1]["userId"] == api.bot_id


async def test_a_reply_token_works_once_and_not_late(api, bot):
    api.user_says(api.dm(), "One.")
    event = await bot.last_event()
    assert [(await bot.reply(event))[0] for _ in range(2)] == [200, 400]
    second = api.user_says(api.dm(), "Two.")
    api.expire_reply_tokens()
    assert await bot.reply(await bot.last_event()) == (400, {"message": "Invalid reply token"})
    assert api.rejected == []
    api.redeliver(second.id)
    event = await bot.last_event()
    assert (await bot.reply(event, key=str(uuid.uuid4())))[0] == 400
    assert (await bot.reply(event))[0] == 200
    assert (len(api.rejected), api.used) == (1, 0)


async def test_a_repeated_push_is_sent_once_and_a_changed_one_is_reported(api, bot):
    key = str(uuid.uuid4())
    _, first = await bot.push(text("One."), key=key)
    status, again = await bot.push(text("One."), key=key)
    assert (status, again["sentMessages"], api.rejected) == (409, first["sentMessages"], [])
    await bot.push(text("Two."), key=key)
    await bot.push(text("Two."), key="not-a-uuid")
    assert [call.status for call in api.rejected] == [409, 400]
    assert [message.text for message in api.messages(api.dm())] == ["One."]


async def test_a_push_costs_one_for_each_person_and_both_limits_give_429(api, bot):
    api.user_says(api.group(), "Hello.", user_id=api.person(1))
    api.quota = 3
    assert (await bot.push(text("One."), text("Two."), to=api.group()))[0] == 200
    assert await bot.push(text("Three."), to=api.group()) == (429, {"message": MONTHLY_LIMIT})
    assert await bot.call("message/quota/consumption") == (200, {"totalUsage": 2})
    api.rate_limits["push"] = (2, 60)
    assert await bot.push(text("Four.")) == (429, {"message": RATE_LIMIT})


async def test_a_push_to_a_blocker_seems_to_work_and_one_to_a_left_group_does_not(api, bot):
    api.block(api.dm())
    api.leave(api.group())
    assert (await bot.push(text("Hello.")))[0] == 200
    assert (await bot.push(text("Hello."), to=api.group()))[0] == 400
    assert api.messages(api.dm()) == []


async def test_quotes_and_mentions_work_only_in_their_own_chat(api, bot):
    asked = api.user_says(api.group(), f"🍎 {api.mention}")
    content = (await bot.last_event())["message"]
    assert content["mention"]["mentionees"][0]["index"] == 3
    everyone = {"a": {"type": "mention", "mentionee": {"type": "all"}}}
    ping = {"type": "textV2", "text": "{a} {{}}", "substitution": everyone}
    for message in (text("Yes.", quoteToken=content["quoteToken"]), ping):
        assert [(await bot.push(message, to=to))[0] for to in (api.group(), None)] == [200, 400]
    quote, mention = api.messages(api.group(), from_bot=True)
    assert (quote.reply_to, mention.pinged, mention.text) == (asked.id, {"everyone"}, "@all {}")


async def test_a_fault_on_send_hits_a_reply_or_a_push(api, bot):
    api.user_says(api.dm(), "Hello.")
    event = await bot.last_event()
    api.fail_next("reply", 400)
    api.fail_next(SEND, 500, times=2)
    assert (await bot.call("info"))[0] == 200
    assert (await bot.push(text("Hello.")))[0] == 500
    assert [(await bot.reply(event))[0] for _ in range(3)] == [400, 500, 200]


async def test_a_failed_webhook_is_lost_unless_redelivery_is_on(api, bot):
    bot.statuses = [500, 500]
    api.user_says(api.dm(), "Lost.")
    await api.wait_until_delivered()
    api.redelivery, api.redelivery_interval = True, 0
    api.user_says(api.dm(), "Late.")
    api.user_says(api.dm(), "Next.")
    await api.wait_until_delivered()
    got = [(e["message"]["text"], e["deliveryContext"]["isRedelivery"]) for e in bot.events]
    assert got == [("Late.", True), ("Next.", False)]
    bot.statuses, api.webhook_timeout = [None], 0.02
    assert (await bot.call("channel/webhook/test", {}))[1]["reason"] == "REQUEST_TIMEOUT"


def test_webhooks_go_only_to_loopback():
    with pytest.raises(ValueError, match="loopback"):
        LineAPI().webhook_url = "https://bot.example.org/line"


async def test_a_press_is_acknowledged_by_its_webhook(api, bot):
    await bot.push(card(), to=api.group())
    [message] = api.messages(api.group())
    assert (message.text, message.buttons) == ("Run it?", (Button("Yes", "yes"),))
    press = await api.wait_for_answer(api.press(message, "Yes", anonymous=True))
    assert (press.answer, bot.events[0]["postback"]) == ("", {"data": "yes"})
    assert "userId" not in bot.events[0]["source"]


async def test_events_keep_to_the_schema(api, bot):
    with api.together():
        said = api.user_edits(api.user_says(api.room(), "One."), "Two.")
        api.user_unsends(said)
        api.user_sends(api.dm(), {"type": "location", "latitude": 1.5, "longitude": 2.5})
        api.user_sends_file(api.dm(), "a.png", PNG, kind="photo")
        api.user_sends_file(api.dm(), "a.txt", b"a", caption="Read it.", reply_to="1")
        api.block(api.dm(), False)
    await api.wait_until_delivered()
    assert [len(delivery.events) for delivery in api.deliveries] == [8]
    with pytest.raises(ValueError, match=r"message\.txet"):
        api.user_sends(api.dm(), text("One.", txet="Two."))


async def test_content_can_be_late(api, bot):
    voice = api.user_sends_file(api.dm(), "a.m4a", b"sound", kind="voice", not_ready=2)
    path = f"message/{voice.id}/content"
    assert await bot.call(path) == (202, b"")
    assert await bot.call(f"{path}/transcoding") == (200, {"status": "processing"})
    assert await bot.call(path) == (200, b"sound")


async def test_loading_is_for_direct_chats_and_ends_with_a_message(api, bot):
    for chat, seconds, status in ((api.group(), 5, 400), (api.dm(), 7, 400), (api.dm(), 60, 202)):
        body = {"chatId": chat, "loadingSeconds": seconds}
        assert (await bot.call("chat/loading/start", body))[0] == status
    assert api.is_typing(api.dm())
    await bot.push(text("Done."))
    assert not api.is_typing(api.dm())


async def test_files_are_fetched_from_the_bot_and_bad_pictures_are_noted(api, bot):
    good, big, notes = (
        f"{api.public_url}/files/{n}" for n in ("a%20b.png", "big.png", "notes.txt")
    )
    elsewhere = f"{api.public_url}.invalid/a.png"
    await bot.push(*map(image, (good, big, notes, elsewhere)), text(f"See {notes}?a=1"))
    files = [(f.name, f.data) for message in api.messages(api.dm()) for f in message.attachments]
    assert files == [("a b.png", PNG), ("notes.txt", b"notes")]
    assert [address for address, _ in api.broken_images] == [big, notes, elsewhere]
