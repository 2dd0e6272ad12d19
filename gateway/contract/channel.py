"""A channel: one bot on one platform."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from gateway.contract.checks import Finding
from gateway.contract.messages import Attachment, Buttons, Incoming, Outgoing, Part, Press, Sender
from gateway.contract.settings import ChannelSettings


class ChannelError(Exception):
    """A call failed, had no effect, and may work later. The message names the cause."""


class RetryLater(ChannelError):
    """The platform asked for a pause."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = seconds


class OutcomeUnknown(ChannelError):
    """The call may or may not have had its effect."""


class Unreachable(ChannelError):
    """The chat is closed to the bot for now: it was blocked, removed or denied a permission."""


class WrongToken(ChannelError):
    """The platform rejects the bot's token. The message says where to get the right one."""


class Refused(ChannelError):
    """The platform will never accept this call, so trying it again is useless."""


class Moved(ChannelError):
    """The chat has a new id."""

    def __init__(self, chat: str) -> None:
        super().__init__(f"the chat moved to {chat}")
        self.chat = chat


@dataclass(frozen=True)
class Rate:
    """At most `count` sends and edits in any `seconds`, among all chats that share `bucket`.

    Each counts from when it returned, so a platform's own figures need no margin.
    """

    bucket: str
    count: int
    seconds: float
    edits_only: bool = False  #: Sends do not count, and do not wait for it.


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a channel can do, and how much."""

    upload_bytes: int = 10 * 2**20
    download_bytes: int = 20 * 2**20
    typing_every: float | None = None  #: Seconds between calls of `typing`; None if it has none.
    long_text: int | None = 16_000  #: Longer text goes out as a preview and a file.
    edits: bool = False  #: Whether `edit` and `delete` work, as a live progress message needs.
    deduplicates: bool = False  #: Whether a prompt second `send` of a key returns the first's id.
    quotes: bool = True  #: Without them, a message in a thread replies to the open card there.
    toasts: bool = True  #: Without them, the words for a presser are sent as a message.
    command_prefix: str = "/"  #: What people type for a command's slash. /help says so.


class Inlet(Protocol):
    """The gateway, as a running channel sees it.

    Each async method raises `StoreError` while the database fails. Stay connected and offer the
    same messages again, with any newer ones: the gateway warns their senders, and heeds a /stop.
    """

    @property
    def commands(self) -> Mapping[str, str]:
        """The name and description of each chat command, for the platform's menu."""

    async def skills(self, chat: str) -> Mapping[str, str]:
        """As `commands`, the user's own skills in a chat. They are for that chat's eyes only."""

    async def receive(self, *messages: Incoming) -> None:
        """Store messages durably. Acknowledge them only once this returns. Repeats are dropped."""

    async def press(self, press: Press) -> str:
        """Store a press, and within 2 s return a few words for the presser, or an empty string."""

    async def moved(self, old: str, new: str) -> None:
        """Report that a chat has a new id."""

    def reachable(self, chat: str) -> None:
        """Report that an `Unreachable` chat is worth another attempt, as its next message would."""

    def typing(
        self, chat: str, sender: Sender, *, private: bool = False, threaded: bool = False
    ) -> None:
        """Report that a person is typing, so that the agent can start.

        The flags are as in `Incoming`. The sender's name may be empty, if the platform omits it.
        """

    def allows(self, sender: Sender) -> bool:
        """Whether this person is served. `receive` and `press` check this by themselves."""

    def heard(self) -> None:
        """Report word from the platform. A channel is healthy for 90 s after that."""

    def trouble(self, reason: str) -> None:
        """Report that the platform is out of reach, and why."""

    async def alert(self, markdown: str, key: str) -> None:
        """Tell the admins of every channel something, once for each key."""

    async def recall(self, key: str) -> Any:
        """The JSON data that this channel stored under `key`, or None."""

    async def remember(self, key: str, value: Any) -> None:
        """Store JSON data, such as a cursor.

        A value that cannot be stored is still recalled, and is stored with the next one.
        """


class Channel(ABC):
    """The gateway orders, paces, times out and retries every call, so a channel does none of it.

    Failures are raised as `ChannelError` or one of its subclasses.
    """

    limits: ClassVar[Limits] = Limits()
    #: Which bot this is, if another bot on the platform could see the same ids. It is no secret.
    account: str = ""

    @abstractmethod
    async def run(self, inlet: Inlet) -> None:
        """Receive until cancelled. If this raises, it is called again after a growing pause."""

    @abstractmethod
    async def send(self, chat: str, message: Outgoing) -> str:
        """Send one message and return its id. This may be called before `run` has connected."""

    def render(self, markdown: str) -> Sequence[Part]:
        """Render, then split, losing nothing. Blank text gives no parts. Runs in any thread."""
        return [Part(markdown)] if markdown.strip() else []

    def rates(self, chat: str) -> Sequence[Rate]:
        """The platform's flood limits that apply to this chat."""
        return ()

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        """Replace a message's text and buttons. No change is no error."""
        raise Refused("this channel cannot edit messages")

    async def delete(self, chat: str, message_id: str) -> None:
        """Delete one of the bot's messages. One that is already gone is no error.

        It is also tried on a person's message that holds a sign-in code, and may refuse that.
        """
        raise Refused("this channel cannot delete messages")

    def draft_rates(self, chat: str) -> Sequence[Rate]:
        """The flood limits of `draft` in this chat, in buckets that `rates` does not use.

        With none, the chat gets no drafts. They also need `limits.edits`.
        """
        return ()

    async def draft(self, chat: str, key: str, part: Part) -> None:
        """Show words that are still being written, for 30 s or until the bot's next message.

        They replace the chat's draft, which they continue if `key` is the same. A `send` may
        overlap this call. After `Refused`, the chat gets no drafts for an hour.
        """
        raise Refused("this channel cannot show drafts")

    async def typing(self, chat: str) -> None:
        """Show typing for a little longer than `limits.typing_every`."""
        raise Refused("this channel cannot show typing")

    async def clear_typing(self, chat: str) -> None:  # noqa: B027
        """The work is over. This is for an indicator that would stay for long."""

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        """Put an emoji on a message."""
        raise Refused("this channel has no reactions")

    async def download(self, attachment: Attachment, target: Path) -> None:
        """Fetch an attachment into a file."""
        raise Refused("this channel cannot fetch files")

    async def direct_chat(self, user: str) -> str | None:
        """The private chat with this person, where admins get the gateway's alerts."""
        return None

    async def roles(self, chat: str, user: str) -> Sequence[str] | None:
        """This person's roles in a chat at present, or None if the channel cannot look them up."""
        return None

    async def check(self) -> Sequence[Finding]:
        """Try the token and the bot's permissions, without receiving any message."""
        return ()

    async def close(self) -> None:  # noqa: B027
        """Release connections. Nothing is called after this."""


@dataclass(frozen=True, kw_only=True)
class ChannelType:
    """What `type = "..."` in a channel's table selects."""

    name: str
    settings: type[ChannelSettings]
    #: Builds a channel from its settings, without I/O. Import the platform's library in here.
    create: Callable[[Any], Channel]
    #: With no config file, this type is served if the variable is set; it holds the `token` key.
    token_variable: str | None = None
    #: With no config file and no token, this type is served.
    fallback: bool = False
    webhooks: bool = False  #: Its channels are `WebhookChannel`s.
    #: For `gateway init`: the variable for each secret key, if it is not TYPE_KEY.
    variables: Mapping[str, str] = field(default_factory=dict)
    setup: str = ""  #: For `gateway init`: how to get a token.
    suggested: Mapping[str, Any] = field(default_factory=dict)  #: Keys that `gateway init` offers.
