"""A gateway on a platform's stand-in, and its chats as the people in them see them."""

import asyncio
import itertools
import json

from gateway.testing import Say, Tool
from tests.support.discord_api import DiscordAPI
from tests.support.telegram_api import TelegramAPI

PLATFORMS = {"telegram": TelegramAPI, "discord": DiscordAPI}
PATIENCE = 60

_serial = itertools.count(1)


def bash(command, **options):
    return Tool("Bash", {"command": command}, **options)


def transcript(call):
    """The whole conversation, as the model got it."""
    return json.dumps(call.body["messages"], ensure_ascii=False)


def turns(model):
    """The agent's own requests, without its side requests for titles and the like."""
    return [call for call in model.calls if call.tools]


class Errand:
    """A background agent that works until it is told to finish."""

    def __init__(self, model, name="audit"):
        self.model, self.cue, self.gate = model, f"errand-{name}", asyncio.Event()
        self.dispatch = Tool("Agent", {"description": f"the {name}", "prompt": self.cue})
        self.report = f"report-on-{name}"
        model.script(self.cue, Say(f"found-{name}", gate=self.gate))
        model.on_notification(f"found-{name}", Say(self.report))

    async def send_off(self, chat):
        self.model.script("cue-dispatch", self.dispatch, Say("sent-off"))
        chat.say("cue-dispatch")
        await self.model.wait_for(self.cue)
        await chat.sees("sent-off")


async def exchange(model, chat, text=""):
    """One whole turn. Returns the request that the model got."""
    number = next(_serial)
    model.script(f"question-{number:04}", Say(f"answer-{number:04}"))
    chat.say(f"{text} question-{number:04}".strip())
    await chat.sees(f"answer-{number:04}")
    return model.calls_for(f"question-{number:04}")[0]


class Platform:
    def __init__(self, name, api, gateway):
        self.name, self.api = name, api
        self.settings = {"token": "${BOT_TOKEN}", "api_url": api.url, "allow_users": [api.user_id]}
        if name == "discord":
            self.settings["gateway_url"] = api.gateway_url
        gateway.env["BOT_TOKEN"] = api.token
        gateway.config["channels"] = {name: self.settings}

    def dm(self, person=0, *, allowed=True):
        """Person 0 is the admin."""
        user = self.api.user_id + person
        if allowed and user not in self.settings["allow_users"]:
            self.settings["allow_users"].append(user)
        return Room(self.api, self.api.dm(user), user)

    def group(self, person=0, *, thread=None):
        """The group, or a topic or thread of it, where `say` mentions the bot."""
        user = self.dm(person).user
        return Room(self.api, self.api.group(), user, thread, f"{self.api.mention} ")

    def refused(self):
        return [(call.method, call.error) for call in self.api.rejected if not call.injected]


class Room:
    def __init__(self, api, chat, user, thread=None, mention=""):
        self.api, self.id, self.user, self.thread, self._mention = api, chat, user, thread, mention

    def say(self, text, *, mention=True, **options):
        text = self._mention + text if mention else text
        return self.api.user_says(
            self.id, text, user_id=self.user, thread_id=self.thread, **options
        )

    def send_file(self, name, data, **options):
        return self.api.user_sends_file(self.id, name, data, user_id=self.user, **options)

    def shown(self, text=""):
        messages = self.api.messages(self.id, thread_id=self.thread, from_bot=True)
        return [message for message in messages if text in message.text.replace("\\", "")]

    async def until(self, probe, what):
        return await self.api.wait_for(probe, PATIENCE, what)

    async def sees(self, text, *, silent=False):
        def found():
            return [message for message in self.shown(text) if silent or not message.silent]

        return (await self.until(found, repr(text)))[-1]

    async def offered(self, label, about=""):
        def found():
            return [m for m in self.shown(about) if label in (b.text for b in m.buttons)]

        return (await self.until(found, f"the button {label!r}"))[-1]

    async def press(self, message, label, *, stale=False):
        press = self.api.press(message, label, user_id=self.user, stale=stale)
        await self.api.wait_for_answer(press, PATIENCE)
        return press

    async def is_answered(self, press, text):
        """Telegram answers with a toast, and Discord with a message that only the presser sees."""
        await self.until(lambda: text in (press.answer or "") or self.shown(text), repr(text))
