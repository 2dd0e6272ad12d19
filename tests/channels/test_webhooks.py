"""The [webhooks] port, with a channel that does no more than the contract asks."""

import asyncio
import json
import socket
import time
from dataclasses import replace

import aiohttp
import pytest

from gateway import api
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.channels import published, running, webhooks
from gateway.channels.channels import Channels
from gateway.config.model import Config, LimitSettings, SessionSettings, WebhookSettings
from gateway.testing import eventually
from tests.support.chat_inlet import RecordingInlet
from tests.support.ports import free_port

PUBLIC = "https://bot.example.org"


class Settings(api.ChannelSettings):
    password: str = "sesame"


class Minimal(api.WebhookChannel):
    def __init__(self, settings):
        self.password = settings.password

    def verify(self, webhook):
        return webhook.headers.get("x-password") == self.password

    async def handle(self, webhook):
        text = json.loads(webhook.body)["text"]
        sender = api.Sender("1", "User 1")
        await self.inlet.receive(
            api.Incoming(id=text, chat="1", sender=sender, text=text, sent_at=0)
        )

    async def send(self, chat, message):
        return message.key


class Inlet(RecordingInlet):
    def __init__(self):
        super().__init__(Settings(type="minimal"))
        self.store_fails, self.offered = False, set()

    def of(self, channel):
        self.heard, self.trouble = channel.heard, channel.trouble
        return self

    async def receive(self, *messages):
        self.offered.update(message.text for message in messages)
        if self.store_fails:
            raise api.StoreError("the disk is full")
        await super().receive(*messages)


class Port:
    def __init__(self, folder, session):
        self.session, self.inlet = session, Inlet()
        self.channels = Channels(EventBus(), Redactor())
        kind = api.ChannelType(name="minimal", settings=Settings, create=Minimal, webhooks=True)
        self.config = Config(
            **{table: {} for table in ("source", "agents", "plugins", "backends")},
            path=folder / "gateway.toml",
            state_dir=folder,
            sessions=SessionSettings(),
            limits=LimitSettings(),
            http=None,
            channels={"bot": Settings(type="minimal")},
            channel_types={"minimal": kind},
            webhooks=WebhookSettings(port=free_port(), public_url=f"{PUBLIC}/"),
        )

    @property
    def bot(self):
        return self.channels.get("bot")

    async def apply(self, *, wait=True, webhooks=(), **changes):
        settings = self.config.webhooks.model_copy(update=dict(webhooks))
        self.config = replace(self.config, webhooks=settings, **changes)
        await self.channels.apply(self.config, self.inlet.of)
        if wait:
            await eventually(lambda: self.bot.healthy, "the port to open")

    async def request(self, method, path, **options):
        url = f"http://127.0.0.1:{self.config.webhooks.port}{path.removeprefix(PUBLIC)}"
        async with self.session.request(method, url, **options) as response:
            response.body = await response.read()
            return response

    async def post(self, text="hello", password="sesame", **options):
        options = options or {"json": {"text": text}}
        return (
            await self.request("POST", "/bot", headers={"X-Password": password}, **options)
        ).status


@pytest.fixture
async def port(tmp_path):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        port = Port(tmp_path, session)
        await port.apply()
        yield port
        await port.channels.close()


async def test_only_a_signed_webhook_is_parsed(port):
    assert await port.post("forged", "guess") == 401
    assert await port.post(password="guess", data=b"\xff{") == 401
    assert await port.post(data=b"\xff{") == 400
    assert await port.post("real") == 200
    assert port.inlet.texts == ["real"]


async def test_wrong_signatures_are_trouble_only_until_there_is_a_right_one(port):
    await port.post(password="guess")
    assert "Check the channel's secret" in port.bot.problem
    await port.post()
    await port.post(password="guess")
    assert port.bot.healthy


async def test_what_waited_for_the_store_stays_in_order(port, monkeypatch):
    monkeypatch.setattr(webhooks, "_HANDLE_TIMEOUT", 0.01)
    port.inlet.store_fails = True
    for text in ("one", "two"):
        assert await port.post(text) == 503
    await eventually(lambda: port.inlet.offered == {"one", "two"}, "both: either may be a /stop")
    port.inlet.store_fails = False
    await port.post("three")
    await port.inlet.got("three")
    assert port.inlet.texts == ["one", "two", "three"]


async def test_the_answer_comes_only_once_it_is_stored(port):
    port.inlet.gate.clear()
    posting = asyncio.create_task(port.post())
    await eventually(lambda: port.inlet.attempts, "the attempt to store")
    assert (await port.request("GET", "/")).status == 404  # An early answer would be here by now.
    assert not posting.done()
    port.inlet.gate.set()
    assert (await posting, port.inlet.texts) == (200, ["hello"])


async def test_it_is_stored_though_the_platform_hangs_up(port):
    port.inlet.gate.clear()
    posting = asyncio.create_task(port.post())
    await eventually(lambda: port.inlet.attempts, "the attempt to store")
    posting.cancel()
    await port.request("GET", "/")
    port.inlet.gate.set()
    assert (await port.inlet.got("hello")).chat == "1"


async def test_a_failing_store_gets_a_503_and_then_the_message_all_the_same(port, monkeypatch):
    monkeypatch.setattr(webhooks, "_HANDLE_TIMEOUT", 0.01)
    monkeypatch.setattr(webhooks, "_MAX_HANDLING", 1)
    port.inlet.store_fails = True
    assert [await port.post("kept"), await port.post("one too many")] == [503, 503]
    port.inlet.store_fails = False
    await port.inlet.got("kept")
    assert port.inlet.texts == ["kept"]


async def test_a_body_is_capped_in_size_and_in_time(port, monkeypatch):
    async def chunks(count, then=None):
        for _ in range(count):
            yield b" " * 2**16
        if then:
            await then.wait()

    padded = json.dumps({"text": "fits"}).ljust(2**20)
    assert await port.post(data=padded) == 200
    assert await port.post(data=f"{padded} ") == 413
    assert await port.post(data=chunks(17)) == 413
    monkeypatch.setattr(webhooks, "_READ_TIMEOUT", 0.01)
    assert await port.post(data=chunks(1, asyncio.Event())) == 408
    assert port.inlet.texts == ["fits"]


async def test_forged_requests_do_not_use_up_the_rate_of_real_ones(port):
    await port.apply(webhooks={"requests_per_minute": 2})
    assert [await port.post("forged", "guess") for _ in range(3)] == [401, 401, 429]
    assert [await port.post(text) for text in "abcd"] == [200, 200, 429, 429]
    (alert,) = port.inlet.alerts.values()
    assert "some messages are being refused" in alert
    assert int((await port.request("GET", "/")).headers["Retry-After"]) > 0


@pytest.mark.parametrize("path", ["/", "/health", "/metrics", "/api/v1/status", "/api", "/files"])
async def test_nothing_else_is_served(port, path):
    assert [(await port.request(verb, path)).status for verb in ("GET", "POST")] == [404, 404]


async def test_silence_is_healthy_and_trouble_is_not(port, monkeypatch):
    monkeypatch.setattr(running, "_HEALTHY_FOR", 0)
    assert port.bot.healthy
    port.bot.trouble("the token is wrong")
    assert not port.bot.healthy


async def test_a_port_in_use_is_the_channels_trouble_until_it_is_free(port):
    with socket.create_server(("127.0.0.1", free_port())) as other:
        await port.apply(webhooks={"port": other.getsockname()[1]}, wait=False)
        problem = await eventually(lambda: port.bot.problem, "the trouble")
        assert "address already in use" in problem and "[webhooks]" in problem
        assert len(port.inlet.alerts) == 1
    await eventually(lambda: port.bot.healthy, "the port to open")
    assert await port.post() == 200


async def test_a_reload_loses_no_webhook_and_the_last_channel_takes_the_port_along(port):
    closing, may_close = asyncio.Event(), asyncio.Event()

    async def close():
        closing.set()
        await may_close.wait()

    port.bot.channel.close = close
    changed = {"bot": Settings(type="minimal", password="new")}
    reloading = asyncio.create_task(port.apply(channels=changed))
    await closing.wait()
    posting = asyncio.create_task(port.post("meanwhile", "new"))
    await port.request("GET", "/")
    may_close.set()
    await reloading
    assert (await posting, await port.post()) == (200, 401)

    await port.apply(channels={}, wait=False)
    with pytest.raises(aiohttp.ClientConnectorError):
        await port.post()


async def test_a_file_has_one_secret_address_for_a_key_until_it_expires(
    port, tmp_path, monkeypatch
):
    (file := tmp_path / "a b#1?.png").write_bytes(b"picture")
    url = await port.bot.channel.port.publish(file, "key")
    assert url.startswith(f"{PUBLIC}/files/") and port.bot.channel.port.url == f"{PUBLIC}/bot"
    await port.apply(channels={"bot": Settings(type="minimal", password="new")})
    assert await port.bot.channel.port.publish(file, "key") == url
    other = await port.bot.channel.port.publish(file, "other key")
    assert other.split("/")[-2][-32:] != url.split("/")[-2][-32:]

    got = await port.request("GET", f"{url}?openExternalBrowser=1")
    assert (got.status, got.content_type, got.body) == (200, "image/png", b"picture")
    folder, name = url.rsplit("/", 1)
    for wrong in (f"{folder[:-32]}{'0' * 32}/{name}", f"{folder[:-32]}*/{name}", f"{folder}/x"):
        assert (await port.request("GET", wrong)).status == 404

    later = time.time() + 25 * 3600
    monkeypatch.setattr(published, "time", type("Clock", (), {"time": lambda: later}))
    assert (await port.request("GET", url)).status == 404
    published.PublishedFiles(tmp_path).prune()
    assert list(tmp_path.glob("private/published/*")) == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("page.html", "text/html"),
        ("answer.md", "text/plain"),
        ("drawing.svg", "application/octet-stream"),
        ("notes.txt.gz", "application/octet-stream"),
    ],
)
async def test_a_published_file_can_run_no_script(port, tmp_path, name, kind):
    (file := tmp_path / name).write_text("<script>alert(1)</script>")
    got = await port.request("GET", await port.bot.channel.port.publish(file, "key"))
    assert (got.content_type, got.body) == (kind, file.read_bytes())
    assert got.headers["Content-Security-Policy"].startswith("sandbox ")
    assert "script" not in got.headers["Content-Security-Policy"]


async def test_a_file_is_refused_without_an_address_or_without_room(port, tmp_path, monkeypatch):
    (file := tmp_path / "file").write_bytes(b"123456")
    monkeypatch.setattr(published, "_MAX_BYTES", 10)
    for _ in range(2):
        await port.bot.channel.port.publish(file, "key")
    with pytest.raises(api.Refused, match="yet to expire"):
        await port.bot.channel.port.publish(file, "other key")
    await port.apply(webhooks={"public_url": None})
    with pytest.raises(api.Refused, match="public_url"):
        await port.bot.channel.port.publish(file, "key")
