"""What tests share that run the Slack channel in their own process, against the stand-in."""

from gateway.api import StoreError
from gateway.testing import eventually
from gateway_slack.settings import SlackSettings
from tests.support.chat_inlet import RecordingInlet, outgoing, running


class SlackInlet(RecordingInlet):
    """It can pair people, and its store can fail for some texts."""

    def __init__(self, settings):
        super().__init__(settings)
        self.paired, self.unstorable = set(), set()

    def allows(self, sender):
        return sender.id in self.paired or super().allows(sender)

    async def receive(self, *messages):
        if any(message.text in self.unstorable for message in messages):
            self.attempts += 1
            self.changed.set()
            raise StoreError("disk full")
        await super().receive(*messages)

    @property
    def distinct(self):
        """The texts that the gateway would keep: it drops a repeated id within a chat."""
        return [*{(m.chat, m.id, m.revision): m.text for m in self.messages}.values()]


def settings_for(api, **changes):
    tokens = {"token": api.token, "app_token": api.app_token}
    table = {"type": "slack", "api_url": api.url, "allow_users": [api.user_id]}
    return SlackSettings.model_validate(table | tokens | changes)


def calls(api, method):
    return [call for call in api.calls if call.method == method]


async def until(api, probe, what):
    return await eventually(probe, what, changed=api.changed)


async def acknowledged(api):
    await until(api, lambda: not api.unacknowledged, "every acknowledgement")


async def closed(api):
    await until(api, lambda: not api.connected, "the socket to close")


async def first_run(channel, inlet, api):
    """Start and stop, so that whatever is said next is said during downtime."""
    async with running(channel, inlet):
        pass
    await closed(api)


async def post(channel, chat, markdown, **fields):
    [part] = channel.render(markdown)
    return await channel.send(chat, outgoing(part, **fields))
