"""The gateway's end of the socket channel, which speaks lines of JSON over a Unix socket.

The test sends lists of `UserEvent`, and the gateway sends one `BotEvent` a line. `Installation`
installs a copy of this file as a plugin of its own, so it imports only `gateway.api`.
"""

import asyncio
import json
import shutil
import time
from pathlib import Path
from typing import Literal, TypedDict

from gateway.api import (
    Attachment,
    Buttons,
    Channel,
    ChannelError,
    ChannelSettings,
    ChannelType,
    Incoming,
    Inlet,
    Limits,
    Outgoing,
    Part,
    Press,
    Quote,
    Sender,
    hookimpl,
)


class _Event(TypedDict):
    chat: str
    id: str  #: Of the message or the press.


class UserFile(TypedDict):
    ref: str  #: The path at which the test has put it.
    name: str
    kind: Literal["image", "voice", "file"]
    size: int


class MessageEvent(_Event):
    op: Literal["message"]
    user: str
    text: str
    addressed: bool
    quote: str | None  #: The text of the bot's message that this one replies to.
    quote_id: str | None
    file: UserFile | None


class PressEvent(_Event):
    op: Literal["press"]
    user: str
    data: str


class BotFile(TypedDict):
    name: str
    hex: str


class SendEvent(_Event):
    op: Literal["send"]
    text: str
    buttons: dict[str, str]
    silent: bool
    reply_to: str | None
    file: BotFile | None


class EditEvent(_Event):
    op: Literal["edit"]
    text: str
    buttons: dict[str, str]


class BareEvent(_Event):
    op: Literal["delete", "typing"]


class StoredEvent(_Event):
    """The gateway has stored a `UserEvent`, which need not be sent again."""

    op: Literal["stored"]
    toast: str | None  #: None unless it was a press.


UserEvent = MessageEvent | PressEvent
BotEvent = SendEvent | EditEvent | BareEvent | StoredEvent


class SocketSettings(ChannelSettings):
    socket: Path


class SocketChannel(Channel):
    limits = Limits(edits=True, typing_every=4)

    def __init__(self, settings: SocketSettings) -> None:
        self._socket = settings.socket
        self._writer: asyncio.StreamWriter | None = None

    async def run(self, inlet: Inlet) -> None:
        reader, self._writer = await asyncio.open_unix_connection(self._socket, limit=2**24)
        try:
            inlet.heard()
            while line := await reader.readline():
                inlet.heard()
                await self._receive(inlet, json.loads(line))
            raise ChannelError("the test has hung up")
        finally:
            self._writer.close()
            self._writer = None

    async def send(self, chat: str, message: Outgoing) -> str:
        file = message.file
        event = SendEvent(
            op="send",
            chat=chat,
            id=message.key,
            text=message.part.text,
            buttons=_by_label(message.buttons),
            silent=message.silent,
            reply_to=message.reply_to,
            file={"name": file.name, "hex": file.read_bytes().hex()} if file else None,
        )
        await self._emit(event)
        return message.key

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        await self._emit(
            EditEvent(
                op="edit", chat=chat, id=message_id, text=part.text, buttons=_by_label(buttons)
            )
        )

    async def delete(self, chat: str, message_id: str) -> None:
        await self._emit(BareEvent(op="delete", chat=chat, id=message_id))

    async def typing(self, chat: str) -> None:
        await self._emit(BareEvent(op="typing", chat=chat, id=""))

    async def download(self, attachment: Attachment, target: Path) -> None:
        await asyncio.to_thread(shutil.copyfile, attachment.ref, target)

    async def direct_chat(self, user: str) -> str:
        return user

    async def _receive(self, inlet: Inlet, batch: list[UserEvent]) -> None:
        await inlet.receive(*(_incoming(event) for event in batch if event["op"] == "message"))
        for event in batch:
            toast = await inlet.press(_press(event)) if event["op"] == "press" else None
            await self._emit(
                StoredEvent(op="stored", chat=event["chat"], id=event["id"], toast=toast)
            )

    async def _emit(self, event: BotEvent) -> None:
        if not self._writer:
            raise ChannelError("not connected")
        self._writer.write(json.dumps(event).encode() + b"\n")
        await self._writer.drain()


def _incoming(event: MessageEvent) -> Incoming:
    replied = event["quote_id"]
    return Incoming(
        id=event["id"],
        chat=event["chat"],
        sender=Sender(event["user"], event["user"]),
        private=event["chat"] == event["user"],
        text=event["text"],
        sent_at=time.time(),
        addressed=event["addressed"],
        quote=Quote("the bot", event["quote"] or "", id=replied) if replied else None,
        attachments=(Attachment(**event["file"]),) if event["file"] else (),
    )


def _press(event: PressEvent) -> Press:
    return Press(
        id=event["id"],
        chat=event["chat"],
        sender=Sender(event["user"], event["user"]),
        private=event["chat"] == event["user"],
        data=event["data"],
    )


def _by_label(buttons: Buttons) -> dict[str, str]:
    return {button.label: button.data for row in buttons for button in row}


@hookimpl
def register_channels() -> list[ChannelType]:
    return [ChannelType(name="test", settings=SocketSettings, create=SocketChannel)]
