"""The part of `Chat` that differs from one platform to the next.

A platform passes on what people do, and reports what the bot does to the chat's `ChatView`.
`socket_platform` is the one that `Installation` uses.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

FileKind = Literal["image", "voice", "file"]


@dataclass
class ChatMessage:
    """One of the bot's messages, as it now stands. `copy.copy` keeps it as it was."""

    text: str  #: Markdown.
    buttons: dict[str, str]  #: The command behind each label.
    silent: bool  #: Progress and previews are silent; answers are not.
    file: tuple[str, bytes] | None = None  #: Its name and its contents.
    at: float = field(default_factory=time.monotonic)  #: When it was sent, by `time.monotonic`.
    id: str = ""  #: Unique within the chat.
    reply_to: str | None = None  #: The id of the message that it answers.


@dataclass(frozen=True, kw_only=True)
class UserMessage:
    """What a person sends: a text, or a file with the text as its caption."""

    text: str
    mention: bool  #: Whether it addresses the bot, if the chat is a group.
    reply_to: ChatMessage | None = None
    file: tuple[str, bytes] | None = None
    kind: FileKind = "file"


class ChatView:
    """What the bot shows in one chat, for everybody who is in it."""

    def __init__(self) -> None:
        self.messages: dict[str, ChatMessage] = {}  #: By id, oldest first.
        self.toasts: dict[str, str] = {}  #: By the id of each press that was acknowledged.
        self.changed = asyncio.Event()
        self._updates: list[ChatMessage] = []  # A message is appended at each send and edit.

    def add(self, message: ChatMessage) -> None:
        """Show a new message. One that is sent again under the same id is dropped."""
        self._updates.append(self.messages.setdefault(message.id, message))
        self.changed.set()

    def edit(self, message_id: str, text: str, buttons: dict[str, str]) -> None:
        """Change a message, if it is still there."""
        if message := self.messages.get(message_id):
            message.text, message.buttons = text, buttons
            self._updates.append(message)
            self.changed.set()

    def delete(self, message_id: str) -> None:
        """Take a message away. One that is not there is no error."""
        self.messages.pop(message_id, None)
        self.changed.set()

    def acknowledge(self, press_id: str, toast: str) -> None:
        """A platform that acknowledges a press before it has the toast calls this twice."""
        self.toasts[press_id] = toast
        self.changed.set()

    def search(self, wanted: Callable[[ChatMessage], bool]) -> Callable[[], ChatMessage | None]:
        """A probe for the newest wanted message.

        Only its first call goes through the chat. Each later one reads what has changed since.
        """
        checked: int | None = None

        def probe() -> ChatMessage | None:
            nonlocal checked
            start, checked = checked, len(self._updates)
            if start is None:
                return next(filter(wanted, reversed(self.messages.values())), None)
            found = (m for m in self._updates[start:] if m.id in self.messages and wanted(m))
            return max(found, key=lambda message: message.at, default=None)

        return probe


class ChatPlatform(ABC):
    """The people's side of a chat platform."""

    def __init__(self) -> None:
        self.views: defaultdict[str, ChatView] = defaultdict(ChatView)  #: By chat.

    @abstractmethod
    def send(self, chat: str, user: str, message: UserMessage) -> str:
        """Send a person's message, and return its id."""

    @abstractmethod
    def press(self, chat: str, user: str, message: ChatMessage, label: str) -> str:
        """Press a button as `message` has it, and return the id of the press."""

    def describe(self) -> str:
        """What the platform can add to the report of a wait that failed."""
        return ""
