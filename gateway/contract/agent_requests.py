"""What the gateway asks of an agent. Codecs encode these."""

from dataclasses import dataclass
from typing import Any, Literal

from gateway.contract.settings import Permissions

Decision = Literal["allow", "allow-session", "deny"]


@dataclass(frozen=True, slots=True)
class Image:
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
    """Settles an `Asked`. After "deny" the turn carries on."""

    id: str
    decision: Decision
    answers: tuple[str, ...] = ()  #: One for each question.
    reason: str = ""  #: Told to the agent on "deny".


@dataclass(frozen=True, slots=True)
class McpReply:
    id: str
    message: dict[str, Any]


@dataclass(frozen=True, slots=True)
class StopTask:
    id: str


@dataclass(frozen=True, slots=True)
class SetModel:
    model: str | None  #: None is the agent's own default.


@dataclass(frozen=True, slots=True)
class SetPermissions:
    """Entering or leaving "bypass" is never asked for: that takes a new process."""

    permissions: Permissions


AgentRequest = Prompt | Interrupt | Answer | McpReply | StopTask | SetModel | SetPermissions
