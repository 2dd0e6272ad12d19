"""The Slack stand-in enforces Slack's rules on the real slack-sdk clients."""

import asyncio

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.web.async_client import AsyncWebClient

from gateway.testing import eventually
from tests.support.slack_api import SlackAPI
from tests.support.slack_text import read_markdown


@pytest.fixture
async def api():
    async with SlackAPI() as api:
        yield api


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as http:
        yield http


@pytest.fixture
def client(api, http):
    return AsyncWebClient(api.token, base_url=api.url, session=http, retry_handlers=[])


class Listener:
    def __init__(self, api, client):
        self.socket = SocketModeClient(api.app_token, web_client=client)
        self.requests = asyncio.Queue()
        self.socket.socket_mode_request_listeners.append(lambda _, r: self.requests.put(r))

    async def take(self, *, ack=True, **response):
        request = await asyncio.wait_for(self.requests.get(), 10)
        if ack:
            await self.socket.send_socket_mode_response(
                {"envelope_id": request.envelope_id, **response}
            )
        return request


@pytest.fixture
async def listener(api, client):
    listener = Listener(api, client)
    await listener.socket.connect()
    await api.wait_until_connected()
    yield listener
    await listener.socket.close()


async def refusal(call):
    with pytest.raises(SlackApiError) as raised:
        await call
    return raised.value.response["error"]


def markdown(text):
    return {"type": "markdown", "text": text}


def row(*labels, **fields):
    buttons = [
        {"type": "button", "text": {"type": "plain_text", "text": label}, "value": label, **fields}
        for label in labels
    ]
    return {"type": "actions", "elements": buttons}


@pytest.mark.filterwarnings("ignore:The top-level `text` argument")
async def test_messages_over_the_limits_are_refused(api, client):
    cases = [
        ("no_text", {"text": " "}),
        ("msg_too_long", {"markdown_text": "x" * 12_001}),
        ("msg_too_long", {"text": "x", "blocks": [markdown("x" * 6_001)] * 2}),
        ("markdown_text_conflict", {"text": "x", "markdown_text": "x"}),
        ("invalid_blocks", {"markdown_text": "# Heading\nwords\n" * 26}),
        ("invalid_blocks", {"text": "x", "blocks": [row("x" * 76)]}),
        ("invalid_blocks", {"text": "x", "blocks": [row(*"x" * 26)]}),
        ("invalid_blocks", {"text": "x", "blocks": [row("a", "b", action_id="same")]}),
        ("thread_not_found", {"text": "x", "thread_ts": "1.000001"}),
    ]
    for code, fields in cases:
        assert await refusal(client.chat_postMessage(channel=api.dm(), **fields)) == code
    assert len(api.rejected) == len(cases) and not api.messages(api.dm())


async def test_tokens_scopes_and_membership_are_checked(api, client):
    post = {"channel": api.group(), "text": "x"}
    wrong_kind = client.apps_connections_open(app_token=api.token)
    assert await refusal(wrong_kind) == "not_allowed_token_type"
    api.remove_bot(api.group())
    assert await refusal(client.chat_postMessage(**post)) == "not_in_channel"
    api.scopes = {"users:read"}
    assert await refusal(client.chat_postMessage(**post)) == "missing_scope"
    assert (await client.auth_test()).headers["x-oauth-scopes"] == "users:read"


async def test_a_channel_takes_a_burst_of_three_posts(api, client):
    api.flood_control, api.post_interval = True, 600
    for _ in range(3):
        await client.chat_postMessage(channel=api.group(), text="x")
    with pytest.raises(SlackApiError) as raised:
        await client.chat_postMessage(channel=api.group(), text="x")
    response = raised.value.response
    assert response.status_code == 429 and 0 < int(response.headers["Retry-After"]) <= 600
    assert (await client.chat_postMessage(channel=api.dm(), text="x"))["ok"]


@pytest.mark.parametrize(
    ("source", "shown", "pinged"),
    [
        ("<!here> <@U1> <!subteam^S1|@a>", "@here @U1 @a", {"everyone", "user:U1", "role:S1"}),
        ("&lt;!here&gt; &amp;lt; \\*", "<!here> &lt; *", set()),
        ("`&lt;` [a](b?c&amp;d)\n```\n&lt; @here\n```", None, set()),
        ("`<!channel>`", None, {"everyone"}),
        ("@here", None, {"everyone"}),
    ],
)
def test_markdown_is_decoded_outside_code_and_can_notify(source, shown, pinged):
    reading = read_markdown(source)
    assert (reading.text, reading.pinged) == (shown or source, pinged)


async def test_an_update_with_text_alone_drops_the_blocks_and_keeps_the_metadata(api, client):
    chat, metadata = api.dm(), {"event_type": "sent", "event_payload": {"key": "1"}}
    sent = await client.chat_postMessage(
        channel=chat, text="x", blocks=[markdown("Go?"), row("Yes")], metadata=metadata
    )
    place = {"channel": chat, "ts": sent["ts"]}
    assert await refusal(client.chat_update(**place, text="x" * 4001)) == "msg_too_long"
    await client.chat_update(**place, text="Done")
    assert [(m.text, m.buttons) for m in api.messages(chat)] == [("Done", ())]
    for wanted in (True, False):
        history = await client.conversations_history(channel=chat, include_all_metadata=wanted)
        assert history["messages"][0].get("metadata") == (metadata if wanted else None)


async def test_history_is_paged_and_leaves_replies_out(api, client):
    chat = api.group()
    first, *_ = [api.user_says(chat, text) for text in "abcd"]
    reply = api.user_says(chat, "reply", thread_id=first.id)

    async def pages(call):
        return ["".join(m["text"] for m in page["messages"]) async for page in await call]

    history = {"channel": chat, "limit": 2}
    assert await pages(client.conversations_history(**history)) == ["dc", "ba"]
    assert await pages(client.conversations_history(**history, oldest=first.id)) == ["cb", "d"]
    thread = await client.conversations_replies(channel=chat, ts=first.id, oldest=reply.id)
    assert [m["latest_reply"] for m in thread["messages"]] == [reply.id]


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_a_status_lasts_until_the_bot_writes_in_the_thread(api, client):
    chat = api.group()
    thread = api.user_says(chat, "x").id
    await client.assistant_threads_setStatus(channel_id=chat, thread_ts=thread, status="is busy")
    assert api.is_typing(chat, thread_id=thread)
    await client.chat_postMessage(channel=chat, thread_ts=thread, text="x")
    assert not api.is_typing(chat)


async def test_a_file_is_shared_later_and_once_and_needs_the_token(api, client, http):
    chat = api.dm()
    file = (await client.files_upload_v2(channel=chat, filename="a.txt", content=b"abc"))["file"]
    assert file["shares"] == {}
    (message,) = await eventually(lambda: api.messages(chat), changed=api.changed)
    shares = (await client.files_info(file=file["id"]))["file"]["shares"]
    assert shares == {"private": {chat: [{"ts": message.id}]}}
    again = client.files_completeUploadExternal(files=[{"id": file["id"]}], channel_id=chat)
    assert await refusal(again) == "file_not_found"
    async with http.get(file["url_private"]) as page:
        assert (page.status, page.content_type) == (200, "text/html")
    headers = {"Authorization": f"Bearer {api.token}"}
    async with http.get(file["url_private_download"], headers=headers) as download:
        assert await download.read() == b"abc"


async def test_a_mention_arrives_twice_and_an_unacknowledged_event_again(api, listener):
    api.user_says(api.group(), f"{api.mention} hello")
    both = [(await listener.take()).payload for _ in range(2)]
    assert [payload["event"]["type"] for payload in both] == ["message", "app_mention"]
    assert both[0]["event_id"] != both[1]["event_id"]

    api.socket.retry_intervals = [0]
    api.user_says(api.dm(), "hello")
    first = await listener.take(ack=False)
    assert api.unacknowledged
    second = await listener.take()
    assert (second.retry_attempt, second.payload) == (1, first.payload)
    await eventually(lambda: not api.unacknowledged, changed=api.changed)


async def test_the_bot_reconnects_when_asked_and_loses_events_while_cut_off(api, listener):
    api.send_disconnect()
    await eventually(lambda: api.socket.opened == 2, changed=api.changed)
    api.disconnect()
    api.user_says(api.dm(), "unheard")
    assert [envelope.payload["event"]["text"] for envelope in api.socket.lost] == ["unheard"]


async def test_a_press_is_acknowledged_and_then_answered_privately(api, client, http, listener):
    chat = api.dm()
    await client.chat_postMessage(channel=chat, text="x", blocks=[row("Yes", action_id="yes")])
    assert (await listener.take()).payload["event"]["user"] == api.bot_id
    press = api.press(api.messages(chat)[0], "Yes")
    payload = (await listener.take()).payload
    assert payload["actions"][0]["action_id"] == "yes"
    assert (await api.wait_for_answer(press)).answer == ""
    await http.post(payload["response_url"], json={"text": "Noted", "replace_original": False})
    assert press.answer == "Noted" and len(api.messages(chat)) == 1


async def test_a_command_is_answered_in_its_acknowledgement(api, listener):
    command = api.slash_command(api.dm(), "/agent", "help")
    assert (await listener.take(payload={"text": "a &lt; b"})).payload["text"] == "help"
    assert (await api.wait_for_answer(command)).answer == "a < b"


async def test_edits_previews_forwards_and_clips_have_their_own_shapes(api, listener):
    chat = api.dm()
    said = api.user_says(chat, "old")
    api.unfurl(said)
    api.user_edits(said, "new")
    api.user_forwards(chat, "shared")
    api.user_sends_file(chat, "clip.m4a", b"abc", kind="voice")
    api.redeliver(chat, said.id)
    events = [(await listener.take()).payload["event"] for _ in range(6)]
    original, preview, edit, forward, clip, again = events
    assert [event["message"]["text"] for event in (preview, edit)] == ["old", "new"]
    assert forward["attachments"][0]["text"] == "shared"
    assert clip["files"][0]["subtype"] == "slack_audio" and again == original


async def test_faults_apply_to_slack_calls(api, client):
    post = {"channel": api.dm(), "text": "x"}
    for status, code in ((429, "ratelimited"), (500, "internal_error"), (400, "invalid_arguments")):
        api.fail_next(api.SEND, status)
        assert await refusal(client.chat_postMessage(**post)) == code
    api.drop_next(api.SEND, after_effect=True)
    with pytest.raises(aiohttp.ClientError):
        await client.chat_postMessage(**post)
    assert len(api.messages(api.dm())) == 1
