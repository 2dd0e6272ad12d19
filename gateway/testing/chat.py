"""The chat driver: a test writes, presses and waits in the same words on every platform."""

from collections.abc import Callable
from typing import TypeVar

from gateway.testing.chat_platform import ChatMessage, ChatPlatform, FileKind, UserMessage
from gateway.testing.waiting import TIMEOUT, eventually

__all__ = ["Chat", "ChatMessage"]

T = TypeVar("T")


class Chat:
    """A chat, as one person in it sees it. `Installation.chat` makes one.

    Each wait fails the test after `timeout` seconds, and then says what the chat shows.
    """

    def __init__(self, board: ChatPlatform, chat: str, user: str) -> None:
        """`board` is the platform. The parameter's name is public, and so keeps its spelling."""
        self.id = chat  #: The chat's id on its platform.
        self.user = user  #: Who writes and presses, unless a call names somebody else.
        self._platform, self._view = board, board.views[chat]

    @property
    def messages(self) -> list[ChatMessage]:
        """The bot's messages that the chat shows now, oldest first."""
        return list(self._view.messages.values())

    def shown(self, text: str) -> list[ChatMessage]:
        """Those of `messages` that hold `text`, silent or not."""
        return [message for message in self.messages if text in message.text]

    def say(
        self,
        text: str,
        *,
        user: str | None = None,
        mention: bool = True,
        reply_to: ChatMessage | None = None,
    ) -> str:
        """Send a text, and return its id. In a group it addresses the bot, if `mention` is set."""
        message = UserMessage(text=text, mention=mention, reply_to=reply_to)
        return self._platform.send(self.id, user or self.user, message)

    def send_file(
        self, name: str, data: bytes, *, caption: str = "", kind: FileKind = "file"
    ) -> str:
        """Send an "image", a "voice" note or any other "file" to the bot, and return its id."""
        message = UserMessage(text=caption, mention=True, file=(name, data), kind=kind)
        return self._platform.send(self.id, self.user, message)

    async def press(
        self, message: ChatMessage, label: str, *, user: str | None = None, expect: str = ""
    ) -> str:
        """Press a button, and return the words that only the presser sees.

        Some platforms acknowledge a press before they have those words. With `expect`, this waits
        until they hold that text.
        """
        toasts = self._view.toasts
        press = self._platform.press(self.id, user or self.user, message, label)
        await eventually(
            lambda: press in toasts and expect in toasts[press],
            f"{expect!r} in answer to {label!r}" if expect else f"an answer to {label!r}",
            changed=self._view.changed,
            state=lambda: f"the answer is {toasts.get(press)!r}; {self._describe()}",
        )
        return toasts[press]

    async def sees(
        self, text: str, *, silent: bool = False, timeout: float = TIMEOUT
    ) -> ChatMessage:
        """Wait for a message that holds `text`, and return the newest.

        A silent one counts only if asked for.
        """
        probe = self._view.search(lambda m: text in m.text and (silent or not m.silent))
        return await self.until(probe, repr(text), timeout=timeout)

    async def offered(
        self, label: str, *, about: str = "", timeout: float = TIMEOUT
    ) -> ChatMessage:
        """Wait for a message that has this button and holds `about`, and return the newest."""
        probe = self._view.search(lambda m: label in m.buttons and about in m.text)
        return await self.until(probe, f"the button {label!r}", timeout=timeout)

    async def until(
        self, probe: Callable[[], T | None], what: str, *, timeout: float = TIMEOUT
    ) -> T:
        """`eventually`, for a probe of this chat's messages: it runs whenever they change."""
        found: T = await eventually(
            probe, what, timeout=timeout, changed=self._view.changed, state=self._describe
        )
        return found

    def _describe(self) -> str:
        latest = [message.text[:300] for message in self.messages[-10:]]
        return f"chat {self.id} shows {latest} {self._platform.describe()}".rstrip()
