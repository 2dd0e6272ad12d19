"""What the inbox submits to a session."""

from dataclasses import dataclass
from typing import Literal

from gateway.base.serial import stored
from gateway.contract.messages import Sender
from gateway.kit.previews import one_line

#: How the key of a prompt from a plugin begins.
PLUGIN_KEY_PREFIX = "plugin:"


@stored(
    "key text words sender private images command queued silent_if stage waiting_since follows",
    other_keys="also",
    platform_id="source",
    deferrable="patient",
    prompt_id="prompt",
)
@dataclass(kw_only=True, slots=True)
class Message:
    """A prompt, from its arrival until it is settled by an answer or an error."""

    key: str  #: The message's key in the inbox.
    text: str  #: What the agent reads, with labels, quotations and the paths of files.
    words: str | None = None  #: What the person typed.
    other_keys: tuple[str, ...] = ()  #: The keys of the album's or the paste's other parts.
    sender: Sender | None = None
    platform_id: str | None = None
    private: bool | None = None  #: Whether the chat is private; None if it came from elsewhere.
    images: tuple[tuple[str, str], ...] = ()  #: Paths and media types.
    command: bool = False  #: The text is one of the agent's own slash commands.
    queued: bool = False  #: The message waits for the next turn, and never steers.
    silent_if: str | None = None  #: An answer that is not to be posted.
    deferrable: bool = False  #: If the agent cannot start, keep this for the next message.
    stage: Literal["held", "sent", "started"] = "held"  #: See `MessageView.stage`.
    prompt_id: str | None = None  #: The id under which the agent got the message.
    waiting_since: float | None = None  #: From when its age is counted.
    follows: tuple[str, ...] = ()  #: For a child's report, the keys of the messages that began it.

    @property
    def excerpt(self) -> str:
        """One line by which a person recognises the message."""
        return one_line(self.words or self.text, limit=80)
