"""An outside plugin, on `gateway.api` alone, that stops work at the moments worth freezing.

While the file `hold` is in the home folder, `/wait` never ends and a message with "stuck" in it
cannot be sent. Whatever its channel does send is appended to `sent.jsonl` there.
"""

import asyncio
import gc
import json
import time
from pathlib import Path
from typing import Any

from gateway import api

HOLD, SENT = Path.home() / "hold", Path.home() / "sent.jsonl"
SENDER = api.Sender("1", "Someone", ("staff",))
inlets = []


class SampleChannel(api.Channel):
    limits = api.Limits(edits=True)

    async def run(self, inlet):
        inlets.append(inlet)
        inlet.heard()
        await asyncio.Event().wait()

    def render(self, markdown):
        """It splits only while it holds, so that a later run can tell stored parts from new."""
        pieces = markdown.split(" | ") if HOLD.exists() else [markdown]
        return [api.Part(piece, [{"bold": len(piece)}]) for piece in pieces if piece]

    async def send(self, chat, message):
        if HOLD.exists() and "stuck" in message.part.text:
            raise api.OutcomeUnknown("the line went dead")
        if HOLD.exists() and "refused" in message.part.text:
            raise api.Refused("not today")
        file = message.file and [message.file.name, message.file.read_text()]
        unsure = message.unsure_since is not None
        note(chat, message.key, message.part, message.buttons, file=file, unsure=unsure)
        return message.key

    async def edit(self, chat, message_id, part, buttons):
        note(chat, message_id, part, buttons, edit=True)

    async def delete(self, chat, message_id):
        note(chat, message_id, api.Part(""), (), deleted=True)

    async def download(self, attachment, target):
        target.write_text(f"the file {attachment.ref}")


def note(chat, message_id, part, buttons, **more):
    labels = {button.label: button.data for row in buttons for button in row}
    line = {"chat": chat, "id": message_id, "text": part.text, "markup": part.markup}
    with SENT.open("a") as file:
        file.write(json.dumps(line | {"buttons": labels} | more) + "\n")


class SlowToUpdate(api.Backend):
    name = "sample"

    def command(self, launch):
        raise api.LaunchError("this agent is only there to be updated.")

    codec = restore = command

    def program(self, launch):
        return api.Program(name="sample", version=["sleep", "60"], update=["true"])


class Anything(api.Params):
    chat: str = ""
    text: str = ""
    fields: dict[str, Any] = {}  # noqa: RUF012


class Sample(api.Extension):
    def __init__(self, gateway):
        self._gateway = gateway
        self.commands = [api.Command("wait", "", self.wait)]
        self.operations = [
            api.Operation(f"sample.{run.__name__}", "", Anything, run)
            for run in (
                self.say,
                self.press,
                self.prompt,
                self.offer,
                self.keep,
                self.kept,
                offered,
            )
        ]

    async def wait(self, call):
        if HOLD.exists():
            await asyncio.Event().wait()
        return api.Reply(f"waited for {call.text}")

    async def say(self, params):
        fields = {"id": str(time.time_ns()), "sent_at": time.time()} | params.fields
        if fields.pop("rich", False):
            fields["attachments"] = (api.Attachment("ref-1", "menu.txt", size=14),)
            fields["quote"] = api.Quote("Another", "the quoted words")
        message = api.Incoming(chat=params.chat, sender=SENDER, text=params.text, **fields)
        await inlets[-1].receive(message)

    async def press(self, params):
        press = api.Press(id=str(time.time_ns()), chat=params.chat, sender=SENDER, data=params.text)
        return await inlets[-1].press(press)

    async def prompt(self, params):
        to = api.Address("sample", params.chat)
        await self._gateway.prompt(
            to, params.text, key=params.text, on_behalf=SENDER, **params.fields
        )

    async def offer(self, params):
        (file := Path.home() / "report.txt").write_text("the report")
        reply = api.Reply(params.text, ((api.Button("Again", "/wait again"),),), (file,))
        await self._gateway.post(api.Address("sample", params.chat), reply, key=params.text)

    async def keep(self, params):
        await inlets[-1].remember("cursor", {"after": params.text})
        insert = "INSERT INTO sample VALUES (?)"
        await self._gateway.transaction(lambda db: db.execute(insert, (params.text,)).rowcount)

    async def kept(self, _):
        rows = await self._gateway.transaction(lambda db: list(db.execute("SELECT * FROM sample")))
        return {"cursor": await inlets[-1].recall("cursor"), "rows": [row[0] for row in rows]}


async def offered(_):
    """No interface lists the operations or the hidden commands, so they are sought in memory."""
    found = {api.Command: {}, api.Operation: {}, api.Tool: {}}
    gc.unfreeze()
    for thing in gc.get_objects():
        if type(thing) in found and not thing.name.startswith(("sample.", "wait")):
            takes = getattr(thing, "params", None)
            found[type(thing)][thing.name] = takes.model_json_schema() if takes else thing.admin
    return {kind.__name__: things for kind, things in found.items()}


@api.hookimpl
def register_channels():
    create = lambda settings: SampleChannel()  # noqa: E731
    return [api.ChannelType(name="sample", settings=api.ChannelSettings, create=create)]


@api.hookimpl
def register_backends():
    return [SlowToUpdate()]


@api.hookimpl
def register_migrations():
    return ["CREATE TABLE sample (text TEXT NOT NULL)"]


@api.hookimpl
def register_extension(gateway):
    return Sample(gateway)
