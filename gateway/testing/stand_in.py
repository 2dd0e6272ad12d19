"""What the conformance suite for channels needs of a platform's local stand-in."""

from abc import abstractmethod
from collections.abc import Sequence

from gateway.testing.chat import Chat
from gateway.testing.chat_platform import ChatPlatform
from gateway.testing.installation import Installation


class StandIn(ChatPlatform):
    """The people's side of a platform, and its faults.

    `send` and `press` do what a person does. What the bot shows is reported to `views`. A method
    whose feature the channel declares that it `cannot` do is never called.
    """

    @abstractmethod
    def install(self, gateway: Installation) -> object:
        """Make the channel under test the only one in `gateway.config`."""

    @abstractmethod
    def dm(self, person: int = 0, *, allowed: bool = True) -> Chat:
        """A person's private chat. Person 0 is the admin. This is called before the start."""

    def group(self) -> Chat:
        """The admin's view of a group that the bot is in, threads included."""
        raise NotImplementedError

    def redeliver(self, chat: Chat, message_id: str) -> None:
        """Hand the bot a person's message for a second time."""
        raise NotImplementedError

    def limit_next_send(self, seconds: int) -> None:
        """Refuse the bot's next message, and ask for a pause."""
        raise NotImplementedError

    def lose_next_reply(self) -> None:
        """Show the bot's next message, and hang up before the bot learns of that."""
        raise NotImplementedError

    def ways_to_ping(self) -> Sequence[str]:
        """Markdown that would notify people, if the channel passed it on as it is."""
        raise NotImplementedError

    def pinged(self) -> Sequence[str]:
        """Whom the bot's messages have notified by a mention."""
        raise NotImplementedError

    def refused(self) -> Sequence[object]:
        """The bot's calls that broke a rule of the platform. One fails a test with no restart."""
        return ()
