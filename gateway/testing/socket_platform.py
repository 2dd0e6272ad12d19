"""The test's end of the socket channel, whose other end is `chat_plugin`.

Like a real platform, it keeps what people send until the gateway has stored it. A chat is private
if its id is that of its user, and otherwise a group.
"""

import asyncio
import contextlib
import json
import uuid
from pathlib import Path

from gateway.testing.chat_platform import ChatMessage, ChatPlatform, UserMessage
from gateway.testing.chat_plugin import BotEvent, MessageEvent, PressEvent, UserEvent


class SocketPlatform(ChatPlatform):
    def __init__(self, socket: Path) -> None:
        super().__init__()
        self.socket = socket
        self._unstored: dict[str, UserEvent] = {}
        self._in_flight: set[str] = set()  # The ids of the batch that the gateway is storing.
        self._writer: asyncio.StreamWriter | None = None

    async def open(self) -> None:
        self._server = await asyncio.start_unix_server(self._serve, self.socket, limit=2**27)

    def close(self) -> None:
        self._server.close()
        if self._writer:
            self._writer.close()

    def send(self, chat: str, user: str, message: UserMessage) -> str:
        event = MessageEvent(
            op="message",
            id=uuid.uuid4().hex,
            chat=chat,
            user=user,
            text=message.text,
            addressed=message.mention or message.reply_to is not None,
            quote=message.reply_to.text if message.reply_to else None,
            quote_id=message.reply_to.id if message.reply_to else None,
            file=None,
        )
        if message.file:
            name, data = message.file
            (path := self.socket.with_name(f"upload-{event['id']}")).write_bytes(data)
            event["file"] = {
                "ref": str(path),
                "name": name,
                "kind": message.kind,
                "size": len(data),
            }
        return self._queue(event)

    def press(self, chat: str, user: str, message: ChatMessage, label: str) -> str:
        data = message.buttons[label]
        return self._queue(
            PressEvent(op="press", id=uuid.uuid4().hex, chat=chat, user=user, data=data)
        )

    def _queue(self, event: UserEvent) -> str:
        self._unstored[event["id"]] = event
        self._send_batch()
        return event["id"]

    def _send_batch(self) -> None:
        """The gateway gets one batch at a time, as it would from a long poll."""
        if self._writer and self._unstored and not self._in_flight:
            self._in_flight = set(self._unstored)
            self._writer.write(json.dumps(list(self._unstored.values())).encode() + b"\n")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer, self._in_flight = writer, set()
        self._send_batch()
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                self._apply(json.loads(line))
        if self._writer is writer:
            self._writer = None

    def _apply(self, event: BotEvent) -> None:
        view = self.views[event["chat"]]
        view.changed.set()  # Even typing wakes `Chat.until`, whose probe may look beyond the chat.
        if event["op"] == "send":
            file = event["file"]
            message = ChatMessage(
                event["text"],
                event["buttons"],
                event["silent"],
                (file["name"], bytes.fromhex(file["hex"])) if file else None,
                id=event["id"],
                reply_to=event["reply_to"],
            )
            view.add(message)
        elif event["op"] == "edit":
            view.edit(event["id"], event["text"], event["buttons"])
        elif event["op"] == "delete":
            view.delete(event["id"])
        elif event["op"] == "stored":
            self._unstored.pop(event["id"], None)
            self._in_flight.discard(event["id"])
            self._send_batch()
            if event["toast"] is not None:
                view.acknowledge(event["id"], event["toast"])
