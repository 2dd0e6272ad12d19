"""What passes between a chat and the gateway.

A chat is named by a string of the channel's choosing: the platform's id, or `<id>_<thread>`. It
holds letters, digits, `-`, `_` and `.`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Sender:
    """A person, by the platform's id. An empty id means that the platform hides who it is."""

    id: str
    name: str
    roles: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that came with a message, and has yet to be downloaded."""

    ref: str  #: Whatever `Channel.download` needs. It is stored, so it holds no token.
    name: str
    kind: Literal["image", "voice", "file"] = "file"
    media_type: str = "application/octet-stream"
    size: int | None = None


@dataclass(frozen=True, slots=True)
class Quote:
    """The message that another one replies to."""

    author: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    #: Its id, if it is in the same chat. For the bot's own, this is what `Channel.send` returned,
    #: and it leads a reply to the session that wrote the message.
    id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Incoming:
    """A person's message. Channels leave out messages from bots."""

    id: str  #: The platform's id, unique within the chat.
    chat: str
    sender: Sender
    #: With the bot's own mention removed and link targets spelt out. A command starts with "/".
    text: str
    sent_at: float
    private: bool = True
    addressed: bool = False  #: It mentions the bot, replies to it, or is one of its commands.
    threaded: bool = False  #: The chat is a topic or a thread.
    parent: str | None = None  #: The chat that this thread was opened from, for this message.
    attachments: tuple[Attachment, ...] = ()
    quote: Quote | None = None
    forwarded_from: str | None = None
    revision: str | None = None  #: Set for an edit, and different for each.
    album: str | None = None  #: Messages that share this become one turn.
    continues: bool = False  #: So near the length limit that the app may have split a paste.
    quotable: bool = True  #: False if `id` names no message that can be replied or reacted to.
    #: The message that this thread was opened on. It goes with the thread's first prompt.
    starter: Quote | None = None
    unreadable: bool = False  #: It holds something that the channel cannot read. The chat is told.


@dataclass(frozen=True, slots=True, kw_only=True)
class Press:
    """A press of one of the gateway's buttons."""

    id: str  #: Unique to this press.
    chat: str
    sender: Sender
    data: str
    private: bool = True


@dataclass(frozen=True, slots=True)
class Button:
    """A button runs a chat command, as whoever presses it.

    If `data` ends in " @" and a session's id, the button expires once its chat is on another
    session. The command does not see that ending.
    """

    label: str
    data: str  #: The command, such as "/stop".

    @property
    def command(self) -> str:
        """What a person can type in place of a press."""
        return re.sub(r" @[0-9a-f]+$", "", self.data)

    @property
    def fits(self) -> bool:
        """Whether `data` is within the 64 bytes that every channel takes. Offer no other button."""
        return len(self.data.encode()) <= 64


#: Rows of buttons.
Buttons = tuple[tuple[Button, ...], ...]


@dataclass(frozen=True, slots=True)
class Part:
    """Rendered text that fits in one message."""

    text: str
    markup: list[dict[str, Any]] = field(default_factory=list)  #: JSON data; the channel's own.


@dataclass(frozen=True, slots=True, kw_only=True)
class Outgoing:
    """One message to send: text, or a file with an empty part."""

    key: str  #: The same on every attempt, and different for every message.
    part: Part
    buttons: Buttons = ()  #: At most 5 rows of 5.
    file: Path | None = None
    silent: bool = False
    reply_to: str | None = None  #: That message may be gone; send all the same.
    #: When an earlier attempt was made whose outcome is unknown. Unless the platform drops the
    #: duplicate by `key`, the channel marks this one as a possible repeat.
    unsure_since: float | None = None
    #: Nobody waits for it. A channel that pays for messages may leave it out, and return "".
    optional: bool = False


def in_rows(buttons: Sequence[Button], width: int) -> Buttons:
    """Lay buttons out in rows of `width`."""
    return tuple(tuple(buttons[i : i + width]) for i in range(0, len(buttons), width))
