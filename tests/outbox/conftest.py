"""The outbox on a real store and a real channel, with no sessions and no agent."""

from types import SimpleNamespace

import pytest

import gateway_discord
import gateway_telegram
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.channels.channels import Channels
from gateway.config.model import LimitSettings, LiveConfig
from gateway.contract.views import Address
from gateway.outbox.files import OutboxFiles
from gateway.outbox.outbox import Outbox
from gateway.outbox.sender import OutboxSender
from gateway.store import outbox
from gateway.store.database import Database
from gateway.store.outbox import OutboxMessage
from gateway.testing import eventually
from tests.support.chat_inlet import RecordingInlet
from tests.support.chat_server import Refusal
from tests.support.platforms import PLATFORMS

TYPES = {k.name: k for p in (gateway_telegram, gateway_discord) for k in p.register_channels()}


class Delivery:
    """Sends to the stand-in's group, with no flood limits unless a test sets `channel.rates`."""

    def __init__(self, platform, db, folder):
        self.platform, self.api, self.db = platform, platform.api, db
        self.chat = platform.group()
        self.to = Address(platform.name, self.chat.id)
        table = platform.settings | {"type": platform.name, "token": self.api.token}
        self.settings = TYPES[platform.name].settings.model_validate(table)
        self.config = SimpleNamespace(
            state_dir=folder,
            limits=LimitSettings(),
            channels={platform.name: self.settings},
            channel_types=TYPES,
            takes_webhooks=lambda name: False,
        )
        self.bus, self.redact, live = EventBus(), Redactor(), LiveConfig(self.config)
        self.channels, self.files = Channels(self.bus, self.redact), OutboxFiles(live, self.redact)
        self.sender = OutboxSender(live, db, self.channels, self.files, self.bus, self.redact, None)
        self.outbox = Outbox(db, self.sender, self.files, self.channels, self.redact)

    async def start(self):
        self.inlet = RecordingInlet(self.settings)
        await self.channels.apply(self.config, lambda _: self.inlet)
        self.running = self.channels.get(self.to.channel)
        self.channel = self.running.channel
        self.channel.rates = lambda chat: ()

    async def post(self, *messages):
        """In one transaction, so that none is sent before all are stored."""
        stored = [OutboxMessage(m) if isinstance(m, str) else m for m in messages]
        await self.db.write(lambda db: [self.outbox.add(db, self.to, m) for m in stored])

    async def deliver(self, *messages):
        """Post, and wait until nothing is pending."""
        await self.post(*messages)
        await self.sender.wake_all()
        await eventually(lambda: not self.sender.is_busy(self.to), "the outbox to empty")

    async def failed(self):
        return [entry for entry in await self.db.read(outbox.unsent) if entry.state == "failed"]

    async def backdate(self, seconds):
        query = "UPDATE outbox SET created_at = created_at - ?"
        await self.db.write(lambda db: db.execute(query, (seconds,)))

    @property
    def texts(self):
        return [message.text for message in self.chat.messages if message.text]

    @property
    def file_names(self):
        return [message.file[0] for message in self.chat.messages if message.file]

    def refuse(self, when, status, text, **details):
        """From now on, the platform refuses each call for whose parameters `when` is true."""
        perform = self.api._perform

        async def refusal():
            raise Refusal(status, text, **details)

        self.api._perform = lambda request, call, action: perform(
            request, call, refusal if when(call) else action
        )

    def forbid_files(self, named=""):
        def when(call):
            return "Attachment(" in str(call.params) and named in str(call.params)

        if self.platform.name == "telegram":
            self.refuse(when, 400, "Bad Request: not enough rights to send documents to the chat")
        else:
            self.refuse(when, 403, "Missing Permissions", code=50013)

    def moderate(self, words):
        def when(call):
            return words in str(call.params)

        if self.platform.name == "telegram":
            self.refuse(when, 400, f"Bad Request: {words} is not allowed")
        else:
            self.refuse(when, 403, "Message was blocked by automatic moderation", code=200000)


@pytest.fixture(params=PLATFORMS)
async def delivery(request, tmp_path):
    kind = PLATFORMS[request.param]
    async with kind.server() as api, Database(tmp_path / "gateway.db") as db:
        delivery = Delivery(kind(api), db, tmp_path)
        await delivery.start()
        yield delivery
        await delivery.sender.close()
        await delivery.channels.close()
