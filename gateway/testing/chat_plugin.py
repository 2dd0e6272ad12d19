"""The gateway's end of `Chat`: a channel that speaks lines of JSON over a Unix socket.

`Installation` installs a copy of this file as a plugin of its own.
"""

import asyncio
import json
import time
from pathlib import Path
from typing import Any

from gateway.api import (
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
    Sender,
    hookimpl,
)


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
                await self._take(inlet, json.loads(line))
            raise ChannelError("the test has hung up")
        finally:
            self._writer.close()
            self._writer = None

    async def send(self, chat: str, message: Outgoing) -> str:
        file = message.file and [message.file.name, message.file.read_bytes().hex()]
        content = _content(message.part, message.buttons)
        await self._emit("send", chat, message.key, silent=message.silent, file=file, **content)
        return message.key

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        await self._emit("edit", chat, message_id, **_content(part, buttons))

    async def delete(self, chat: str, message_id: str) -> None:
        await self._emit("delete", chat, message_id)

    async def typing(self, chat: str) -> None:
        await self._emit("typing", chat, "")

    async def direct_chat(self, user: str) -> str:
        return user

    async def _take(self, inlet: Inlet, batch: list[dict[str, str]]) -> None:
        def origin(event: dict[str, str]) -> dict[str, Any]:
            sender = Sender(event["user"], event["user"])
            private = event["chat"] == event["user"]
            return {"id": event["id"], "chat": event["chat"], "sender": sender, "private": private}

        messages = [e for e in batch if "text" in e]
        await inlet.receive(
            *(
                Incoming(**origin(e), text=e["text"], sent_at=time.time(), addressed=True)
                for e in messages
            )
        )
        for event in batch:
            toast = (
                await inlet.press(Press(**origin(event), data=event["data"]))
                if "data" in event
                else ""
            )
            await self._emit("stored", event["chat"], event["id"], toast=toast)

    async def _emit(self, op: str, chat: str, message_id: str, **fields: Any) -> None:
        if not self._writer:
            raise ChannelError("not connected")
        event = {"op": op, "chat": chat, "id": message_id, **fields}
        self._writer.write(json.dumps(event).encode() + b"\n")
        await self._writer.drain()


def _content(part: Part, buttons: Buttons) -> dict[str, Any]:
    return {"text": part.text, "buttons": {b.label: b.data for row in buttons for b in row}}


@hookimpl
def register_channels() -> list[ChannelType]:
    return [ChannelType(name="test", settings=SocketSettings, create=SocketChannel)]
