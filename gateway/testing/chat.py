"""A chat with no platform behind it. Like a platform, it keeps messages until they are stored."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE = 60.0


@dataclass
class ChatMessage:
    """One of the bot's messages, as it now stands."""

    text: str  #: Markdown.
    buttons: dict[str, str]  #: The command behind each label.
    silent: bool  #: Progress and previews are silent; answers are not.
    file: tuple[str, bytes] | None = None
    at: float = field(default_factory=time.monotonic)


class Chat:
    """It is private if its id is that of its user, and otherwise a group."""

    def __init__(self, board: "Switchboard", chat: str, user: str) -> None:
        self.id, self.user = chat, user
        self._board = board
        self._shown: dict[str, ChatMessage] = {}
        self._toasts: dict[str, str] = {}
        self._changed = asyncio.Event()

    @property
    def messages(self) -> list[ChatMessage]:
        return list(self._shown.values())

    def say(self, text: str, *, user: str | None = None) -> None:
        self._board.offer(chat=self.id, user=user or self.user, text=text)

    async def press(self, message: ChatMessage, label: str, *, user: str | None = None) -> str:
        """Press a button, and return the words that only the presser sees."""
        press = self._board.offer(chat=self.id, user=user or self.user, data=message.buttons[label])
        await self.until(lambda: press in self._toasts, "the press to be taken")
        return self._toasts.pop(press)

    async def sees(self, text: str, *, silent: bool = False) -> ChatMessage:
        """Wait for a message that holds `text`. A silent one counts only if asked for."""

        def found() -> ChatMessage | None:
            matching = (m for m in reversed(self._shown.values()) if text in m.text)
            return next((m for m in matching if silent or not m.silent), None)

        return await self.until(found, repr(text))

    async def offered(self, label: str) -> ChatMessage:
        """Wait for a message with this button."""
        return await self.until(
            lambda: next((m for m in reversed(self.messages) if label in m.buttons), None),
            f"the button {label!r}",
        )

    async def until(self, probe: Callable[[], T | None], what: str) -> T:
        try:
            async with asyncio.timeout(PATIENCE):
                while not (found := probe()):
                    await self._changed.wait()
        except TimeoutError:
            shown = [message.text[:300] for message in self.messages[-10:]]
            raise AssertionError(f"chat {self.id} never got {what}; it shows {shown}") from None
        return found

    def _hear(self, event: dict[str, Any]) -> None:
        match event["op"]:
            case "send":
                file = event["file"] and (event["file"][0], bytes.fromhex(event["file"][1]))
                message = ChatMessage(event["text"], event["buttons"], event["silent"], file)
                self._shown.setdefault(event["id"], message)
            case "edit" if event["id"] in self._shown:
                edited = self._shown[event["id"]]
                edited.text, edited.buttons = event["text"], event["buttons"]
            case "delete":
                self._shown.pop(event["id"], None)
            case "stored" if event["pressed"]:
                self._toasts[event["id"]] = event["toast"]
        self._changed.set()
        self._changed = asyncio.Event()


class Switchboard:
    """The test's end of the socket."""

    def __init__(self, socket: Path) -> None:
        self.socket = socket
        self._chats: dict[str, Chat] = {}
        self._unstored: dict[str, dict[str, str]] = {}
        self._sent: set[str] = set()
        self._writer: asyncio.StreamWriter | None = None

    async def open(self) -> None:
        self._server = await asyncio.start_unix_server(self._serve, self.socket, limit=2**27)

    def close(self) -> None:
        self._server.close()
        if self._writer:
            self._writer.close()

    def chat(self, chat: str, user: str) -> Chat:
        return self._chats.get(chat) or self._chats.setdefault(chat, Chat(self, chat, user))

    def offer(self, **fields: str) -> str:
        key = uuid.uuid4().hex
        self._unstored[key] = {"id": key, **fields}
        self._forward()
        return key

    def _forward(self) -> None:
        """One batch at a time, as a long poll gives them."""
        if self._writer and self._unstored and not self._sent:
            self._sent = set(self._unstored)
            self._writer.write(json.dumps(list(self._unstored.values())).encode() + b"\n")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer, self._sent = writer, set()
        self._forward()
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                event = json.loads(line)
                if event["op"] == "stored":
                    event["pressed"] = "data" in self._unstored.pop(event["id"], {})
                    self._sent.discard(event["id"])
                    self._forward()
                self.chat(event["chat"], event["chat"])._hear(event)
        if self._writer is writer:
            self._writer = None
