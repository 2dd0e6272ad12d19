"""How the gateway names a Telegram chat: `<id>`, or `<id>_<topic>` in a forum."""

from typing import NamedTuple, Self

from telegram import Message

from gateway.api import Refused

GENERAL_TOPIC = 1


class TelegramChat(NamedTuple):
    """A chat, or one topic of a forum. `str` gives the gateway's name for it."""

    id: int
    topic: int | None = None

    @classmethod
    def parse(cls, chat: str) -> Self:
        try:
            return cls(*map(int, chat.split("_", 1)))
        except ValueError:
            raise Refused(f"{chat!r} is not the id of a Telegram chat") from None

    @classmethod
    def of(cls, message: Message) -> Self:
        # A mere chain of replies has a thread id too, while the General topic has none.
        if message.is_topic_message:
            return cls(message.chat.id, message.message_thread_id)
        return cls(message.chat.id, GENERAL_TOPIC if message.chat.is_forum else None)

    @property
    def thread_id(self) -> int | None:
        """The topic to name in a send, where Telegram refuses the General topic's id."""
        return None if self.topic == GENERAL_TOPIC else self.topic

    def __str__(self) -> str:
        return f"{self.id}_{self.topic}" if self.topic else str(self.id)
