"""`gateway.testing.Chat` on the stand-ins.

Another platform needs its stand-in, a `ChatServer`, and a subclass of `StandInPlatform` that is
listed in `ALL_PLATFORMS`.
"""

import html
import os
import re
from dataclasses import replace

from gateway.testing import Chat, ChatMessage
from gateway.testing.stand_in import StandIn
from tests.support.chat_model import Button, Message
from tests.support.discord_api import DiscordAPI
from tests.support.discord_chats import COMPONENT
from tests.support.line_api import LineAPI
from tests.support.ports import free_port
from tests.support.slack_api import SlackAPI
from tests.support.telegram_api import TelegramAPI

_FILE_KINDS = {"image": "photo", "voice": "voice", "file": "document"}


class StandInPlatform(StandIn):
    """A chat's id is the stand-in's own, as a string, and a thread's is `<chat>_<thread>`."""

    name: str  # The channel's type.
    server: type  # The class of the stand-in.
    id_type = int  # Of the stand-in's ids.

    def __init__(self, api):
        super().__init__()
        self.api = api
        #: The channel's table in the config.
        self.settings = {"token": "${BOT_TOKEN}", "api_url": api.url, "allow_users": [api.user_id]}
        self._views_by_press, self._shown = {}, []
        api.observe(self)

    def install(self, gateway):
        gateway.config["channels"] = {}
        return self.add_to(gateway, "BOT_TOKEN")

    def add_to(self, gateway, variable):
        """As one more channel, whose token is in `variable`."""
        gateway.env[variable], self.settings["token"] = self.api.token, f"${{{variable}}}"
        gateway.config["channels"][self.name] = self.settings
        return self

    def dm(self, person=0, *, allowed=True):
        """A person's private chat. Person 0 is the admin."""
        user = self._user(person, allowed)
        return Chat(self, str(self.api.dm(user)), str(user))

    def group(self, person=0, *, chat=None, thread=None):
        """A person's view of the usual group or of the group `chat`, or of a thread in it."""
        return Chat(self, _chat_id(chat or self.api.group(), thread), str(self._user(person)))

    def details(self, chat, message_id):
        """The stand-in's record of a message, which has more than a `ChatMessage`."""
        return self.api.message(self._place(chat.id)[0], self.id_type(message_id))

    def refused(self):
        """The bot's calls that the stand-in refused on its own account, not for a test's fault."""
        return [(call.method, call.error) for call in self.api.rejected if not call.injected]

    def redeliver(self, chat, message_id):
        self.api.redeliver(self._place(chat.id)[0], self.id_type(message_id))

    def limit_next_send(self, seconds):
        self.api.fail_next(self.api.SEND, 429, retry_after=seconds)

    def lose_next_reply(self):
        self.api.drop_next(self.api.SEND, after_effect=True)

    def pinged(self):
        return [who for message in self._shown for who in self.pinged_by(message)]

    def pinged_by(self, message):
        return message.pinged

    def text_of(self, message):
        """The text, as the platform's apps show it."""
        return message.text

    # ChatPlatform

    def send(self, chat, user, message):
        chat_id, thread_id = self._place(chat)
        text = message.text
        if message.mention and self.api.is_group(chat_id):
            text = f"{self.api.mention} {text}"
        reply_to = message.reply_to and self.id_type(message.reply_to.id)
        options = {"user_id": self.id_type(user), "thread_id": thread_id, "reply_to": reply_to}
        if message.file:
            options |= {"kind": _FILE_KINDS[message.kind], "caption": text}
            return str(self.api.user_sends_file(chat_id, *message.file, **options).id)
        return str(self.api.user_says(chat_id, text, **options).id)

    def press(self, chat, user, message, label):
        buttons = (Button(label, message.buttons[label]),)
        (chat_id, thread_id), own_id = self._place(chat), self.id_type(message.id)
        pressed = Message(
            own_id, chat_id, self.api.bot_id, True, buttons=buttons, thread_id=thread_id
        )
        press = self.api.press(pressed, label, user_id=self.id_type(user), stale=True)
        self._views_by_press[press.id] = self.views[chat]
        return press.id

    def describe(self):
        return f"and the platform refused {self.refused()[-5:]}"

    # Observer

    def on_shown(self, message):
        if not message.from_bot:
            return
        self._shown.append(replace(message))
        text = self.text_of(message)
        buttons = {button.text: button.data for button in message.buttons if not button.disabled}
        file = next(((file.name, file.data) for file in message.attachments), None)
        key, reply_to = str(message.id), str(message.reply_to) if message.reply_to else None
        for view in self._views_of(message):
            if key in view.messages:
                view.edit(key, text, buttons)
            else:
                view.add(
                    ChatMessage(text, buttons, message.silent, file, id=key, reply_to=reply_to)
                )

    def on_deleted(self, message):
        for view in self._views_of(message):
            view.delete(str(message.id))

    def on_acknowledged(self, interaction):
        self._toast(interaction.id, interaction.answer or "")

    def _toast(self, press_id, text):
        if view := self._views_by_press.get(press_id):
            view.acknowledge(press_id, text)

    def _views_of(self, message):
        """A chat also shows what is said in its threads."""
        return [
            self.views[_chat_id(message.chat_id, thread)] for thread in {None, message.thread_id}
        ]

    def _place(self, chat_id):
        chat, _, thread = chat_id.partition("_")
        return self.id_type(chat), self.id_type(thread) if thread else None

    def _user(self, person, allowed=True):
        user = self.api.person(person)
        if allowed and user not in self.settings["allow_users"]:
            self.settings["allow_users"].append(user)
        return user


class Telegram(StandInPlatform):
    name, server = "telegram", TelegramAPI

    def ways_to_ping(self):
        return [f"@user{self.api.user_id}", f"[you](tg://user?id={self.api.user_id})"]

    def pinged_by(self, message):
        return [*message.spans("mention"), *message.spans("text_mention")]


class Discord(StandInPlatform):
    name, server = "discord", DiscordAPI

    def __init__(self, api):
        super().__init__(api)
        self.settings["gateway_url"] = api.gateway_url

    def ways_to_ping(self):
        return ["@everyone", "@here", f"<@{self.api.user_id}>", "<@&42>"]

    def text_of(self, message):
        return _unescaped(message.text)

    def on_shown(self, message):
        """Discord has no toasts: a press is answered with a message that only the presser sees."""
        interaction = message.extra.get("interaction_metadata", {})
        if message.ephemeral and interaction.get("type") == COMPONENT:
            self._toast(interaction["id"], self.text_of(message))
        else:
            super().on_shown(message)


class Slack(StandInPlatform):
    name, server, id_type = "slack", SlackAPI, str

    def __init__(self, api):
        super().__init__(api)
        self.settings["app_token"] = api.app_token

    def send(self, chat, user, message):
        """As the app sends it, for somebody who knows that a command begins with "!" here."""
        text = re.sub("^/{1,2}(?=[a-z]+\\b(?!/))", lambda m: "!" * len(m[0]), message.text)
        return super().send(chat, user, replace(message, text=html.escape(text, quote=False)))

    def ways_to_ping(self):
        groups = ["<!channel>", "<!here>", "<!everyone>", "<!subteam^S0123>", "@here", "@channel"]
        return [*groups, f"<@{self.api.user_id}>", r"\<!channel>", "&lt;!channel&gt;"]

    def text_of(self, message):
        return _unescaped(message.text)

    def on_shown(self, message):
        """Slack has no silent messages. These two are no answers, which is what tests ask."""
        labels = {button.text for button in message.buttons}
        is_progress = bool(labels & {"Stop", "Steps", "Diff"}) and not message.edits
        super().on_shown(replace(message, silent=True) if is_progress else message)


class Line(StandInPlatform):
    name, server, id_type = "line", LineAPI, str

    def __init__(self, api):
        super().__init__(api)
        self.settings["secret"] = api.secret

    def add_to(self, gateway, variable):
        port = free_port()
        gateway.config["webhooks"] = {"port": port, "public_url": self.api.public_url}
        self.api.webhook_url, self.api.redelivery = f"http://127.0.0.1:{port}/line", True
        return super().add_to(gateway, variable)

    def redeliver(self, chat, message_id):
        self.api.redeliver(message_id)

    def ways_to_ping(self):
        return ["@All", "{everyone}"]

    def refused(self):
        return [*super().refused(), *self.api.broken_images, *self.api.broken_links]


ALL_PLATFORMS = {platform.name: platform for platform in (Telegram, Discord, Slack, Line)}
#: Those on which the scenarios run. They expect edits, and replies that quote.
PLATFORMS = {
    name: ALL_PLATFORMS[name] for name in os.environ.get("PLATFORMS", "telegram discord").split()
}


def _unescaped(markdown):
    return re.sub(r"\\([\W_])", r"\1", markdown)


def _chat_id(chat, thread):
    return f"{chat}_{thread}" if thread else str(chat)
