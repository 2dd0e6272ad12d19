"""What the gateway asks of an agent. Codecs encode these."""

from dataclasses import dataclass
from typing import Any, Literal

from gateway.contract.settings import Permissions

#: A person's answer to an approval.
Decision = Literal["allow", "allow-session", "deny"]


@dataclass(frozen=True, slots=True)
class Image:
    """A picture that goes to the model with a prompt."""

    media_type: str
    base64: str


@dataclass(frozen=True, slots=True)
class Prompt:
    """A message for the agent. One sent during a turn steers it."""

    id: str  #: A UUID, never used twice.
    text: str
    images: tuple[Image, ...] = ()
    command: bool = False  #: `text` is one of the agent's own slash commands. Else it is only text.
    #: What the person typed, where `text` adds labels, quotations or the paths of files to that.
    words: str | None = None


@dataclass(frozen=True, slots=True)
class Interrupt:
    """End the turn, and drop prompts that have not started. Background work goes on."""


@dataclass(frozen=True, slots=True)
class Answer:
    """Answers an `Asked`. After "deny" the turn carries on."""

    id: str
    decision: Decision
    answers: tuple[str, ...] = ()  #: One for each question.
    reason: str = ""  #: Told to the agent on "deny".
    expired: bool = False  #: The "deny" is nobody's choice: no answer came in time.
    #: With "allow", for a plan that `offers_edits`: go on in "accept-edits", and say so with
    #: `ModeChanged`.
    accept_edits: bool = False


@dataclass(frozen=True, slots=True)
class McpReply:
    """The JSON-RPC response to an `McpRequest`."""

    id: str
    message: dict[str, Any]


@dataclass(frozen=True, slots=True)
class StopTask:
    """End one background task."""

    id: str


@dataclass(frozen=True, slots=True)
class SetModel:
    """Use another model from the next turn on."""

    model: str | None  #: None is the agent's own default.


@dataclass(frozen=True, slots=True)
class SetEffort:
    """Think this hard from the next turn on. Only for a codec that has reported its `efforts`."""

    effort: str | None  #: None is the agent's own default.


@dataclass(frozen=True, slots=True)
class SetPermissions:
    """Entering or leaving "bypass" is never asked for: that takes a new process."""

    permissions: Permissions


#: Anything that a codec can be asked to encode.
AgentRequest = (
    Prompt | Interrupt | Answer | McpReply | StopTask | SetModel | SetEffort | SetPermissions
)
