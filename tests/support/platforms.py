"""`gateway.testing.Chat` on the stand-ins.

Another platform needs its stand-in, a `ChatServer`, and a subclass of `StandInPlatform` that is
listed in `PLATFORMS`. Every test in tests/scenarios then runs on it.
"""

import re

from gateway.testing import Chat, ChatMessage
from gateway.testing.chat_platform import ChatPlatform
from tests.support.chat_model import Button, Message
from tests.support.discord_api import DiscordAPI
from tests.support.discord_chats import COMPONENT
from tests.support.telegram_api import TelegramAPI

_FILE_KINDS = {"image": "photo", "voice": "voice", "file": "document"}


class StandInPlatform(ChatPlatform):
    """A chat's id is the stand-in's own, as a string, and a thread's is `<chat>_<thread>`."""

    name: str  # The channel's type.
    server: type  # The class of the stand-in.
    id_type = int  # Of the stand-in's ids.

    def __init__(self, api):
        super().__init__()
        self.api = api
        #: The channel's table in the config.
        self.settings = {"token": "${BOT_TOKEN}", "api_url": api.url, "allow_users": [api.user_id]}
        self._views_by_press = {}
        api.observe(self)

    def install(self, gateway):
        """Make this the gateway's only channel."""
        gateway.env["BOT_TOKEN"] = self.api.token
        gateway.config["channels"] = {self.name: self.settings}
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


class Discord(StandInPlatform):
    name, server = "discord", DiscordAPI

    def __init__(self, api):
        super().__init__(api)
        self.settings["gateway_url"] = api.gateway_url

    def text_of(self, message):
        return re.sub(r"\\([\W_])", r"\1", message.text)

    def on_shown(self, message):
        """Discord has no toasts: a press is answered with a message that only the presser sees."""
        interaction = message.extra.get("interaction_metadata", {})
        if message.ephemeral and interaction.get("type") == COMPONENT:
            self._toast(interaction["id"], self.text_of(message))
        else:
            super().on_shown(message)


PLATFORMS = {platform.name: platform for platform in (Telegram, Discord)}


def _chat_id(chat, thread):
    return f"{chat}_{thread}" if thread else str(chat)
