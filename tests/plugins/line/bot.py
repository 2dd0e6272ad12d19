"""The channel within the test's process, behind a real port."""

import contextlib
import time
from dataclasses import replace

import pytest

from gateway.api import OutcomeUnknown
from gateway.channels.published import ChannelPort, PublishedFiles
from gateway.channels.webhooks import WebhookServer
from gateway.config.model import WebhookSettings
from gateway_line.channel import LineChannel
from gateway_line.settings import LineSettings
from tests.support.chat_inlet import RecordingInlet, outgoing
from tests.support.ports import free_port

PNG = b"\x89PNG\r\n\x1a\n"


class Bot:
    def __init__(self, api, folder):
        self.api, self.dm = api, api.dm()
        self._settings = LineSettings(
            type="line", token=api.token, secret=api.secret, api_url=api.url, allow_users=[self.dm]
        )
        webhooks = WebhookSettings(port=free_port(), public_url=api.public_url)
        self._port = ChannelPort("line", webhooks, PublishedFiles(folder))
        self._server = WebhookServer(webhooks, self._port.files, self._find)
        self.inlet = RecordingInlet(self._settings)
        self.channel = self._build()
        api.webhook_url = f"http://127.0.0.1:{webhooks.port}/line"
        api.webhook_timeout = 30

    @contextlib.asynccontextmanager
    async def serving(self):
        await self._server.open()
        yield self
        await self._server.close()
        await self.channel.close()

    async def restart(self):
        """Only what was stored is left."""
        await self.channel.close()
        self.channel = self._build()

    def use_public_url(self, url):
        settings = self._port.settings.model_copy(update={"public_url": url})
        self.channel.port = replace(self._port, settings=settings)

    async def hears(self, text="hello", chat=None, **options):
        """A person writes, which brings a reply token. Returns what the gateway gets."""
        self.api.user_says(chat or self.dm, text, **options)
        return (await self.received())[-1]

    async def received(self):
        await self.api.wait_until_delivered()
        return self.inlet.messages

    async def send(self, message, chat=None, **fields):
        message = outgoing(message, **fields) if isinstance(message, str) else message
        return await self.channel.send(chat or self.dm, message)

    async def lose(self, message, method, *, arrives):
        """Send, with no answer from LINE. Returns the message as the gateway tries it again."""
        message = outgoing(message) if isinstance(message, str) else message
        since = message.unsure_since or time.time()
        self.api.drop_next(method, after_effect=arrives)
        with pytest.raises(OutcomeUnknown):
            await self.send(message)
        return replace(message, unsure_since=since)

    def shown(self, chat=None):
        return self.api.messages(chat or self.dm, from_bot=True)

    def sent(self, chat=None):
        """How each of the bot's messages came, and its text."""
        return [(message.extra["via"], message.text) for message in self.shown(chat)]

    def _build(self):
        channel = LineChannel(self._settings)
        channel.port, channel.inlet = self._port, self.inlet
        return channel

    async def _find(self, name):
        return self.channel
