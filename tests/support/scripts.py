"""Scripts for the model that many tests share, and ways to read what came of them."""

import asyncio
import itertools
import json

from gateway.testing import Say, Tool

_serial = itertools.count(1)


def bash(command, **options):
    return Tool("Bash", {"command": command}, **options)


def transcript(call):
    """The whole conversation, as the model got it."""
    return json.dumps(call.body["messages"], ensure_ascii=False)


def agent_calls(model):
    """The agent's own requests, without its side requests for titles and the like."""
    return [call for call in model.calls if call.tools]


async def exchange(model, chat, text=""):
    """One whole turn. Returns the request that the model got."""
    number = next(_serial)
    model.script(f"question-{number:04}", Say(f"answer-{number:04}"))
    chat.say(f"{text} question-{number:04}".strip())
    await chat.sees(f"answer-{number:04}")
    return model.calls_for(f"question-{number:04}")[0]


async def told(chat, text, expected, **options):
    """Say something, and wait for a new message that holds `expected`.

    A progress message does not count: it may show an answer's words before the answer does.
    """

    def fresh():
        new = (message for message in chat.shown(expected) if message.id not in before)
        return next((message for message in new if not message.text.startswith(("⚙️", "💭"))), None)

    before = {message.id for message in chat.messages}
    chat.say(text, **options)
    return await chat.until(fresh, repr(expected))


class BackgroundTask:
    """A sub-agent that works until its `gate` is set. The agent then says its `report`."""

    def __init__(self, model, name="audit"):
        self.model, self.cue, self.gate = model, f"task-{name}", asyncio.Event()
        self.dispatch = Tool("Agent", {"description": f"the {name}", "prompt": self.cue})
        self.report = f"report-on-{name}"
        model.script(self.cue, Say(f"found-{name}", gate=self.gate))
        model.on_notification(f"found-{name}", Say(self.report))

    async def start(self, chat):
        """Have the agent dispatch it, and wait for the end of that turn."""
        self.model.script("cue-dispatch", self.dispatch, Say("sent-off"))
        chat.say("cue-dispatch")
        await self.model.wait_for(self.cue)
        await chat.sees("sent-off")
