"""An extension: the tools, commands and observers that a plugin adds to a running gateway."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from gateway.contract.messages import Attachment, Buttons, Sender
from gateway.contract.views import Address, SessionView


class UserError(Exception):
    """A request that cannot be met. Whoever made it sees the message, as plain text."""


class NotFound(UserError):
    """The request names something that does not exist. Over HTTP this is a 404."""


class StoreError(Exception):
    """The gateway's database could not be read or written. Nothing was changed."""


class Params(BaseModel):
    """The arguments of a tool or an operation. Field descriptions are shown to the caller."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class NoParams(Params):
    pass


RowId = Annotated[int, Field(ge=1, le=2**53)]
P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool: which session makes it, and for whom."""

    id: str  #: Stable across restarts, so it can key whatever the tool stores or sends.
    session: SessionView
    admin: bool = False  #: The session's requester is an admin.
    private: bool = False  #: Nobody else reads the chat.


@dataclass(frozen=True)
class Approval:
    """What a person must allow before a tool runs. In plan mode the tool is refused instead."""

    title: str
    detail: str  #: Markdown.
    #: A shell command that this amounts to. The agent's rules for shell commands then apply.
    command: str | None = None
    #: Otherwise, what "Allow for session" covers, such as "typing into web": every later call with
    #: the same words here. With neither, it covers the whole tool.
    scope: str | None = None
    #: For a confined session it happens in the sandbox. Otherwise even "bypass" asks there.
    sandboxed: bool = False


@dataclass(frozen=True)
class Tool(Generic[P]):
    """A tool for agents. Its result is stored, and a replayed call gets the stored result."""

    name: str
    description: str
    params: type[P]
    run: Callable[[ToolCall, P], Awaitable[str]]
    approval: Callable[[ToolCall, P], Awaitable[Approval | None] | Approval | None] | None = None
    #: Whether running it again under the same `ToolCall.id` is harmless. If not, a call that a
    #: crash cut short is reported to the agent as of unknown outcome.
    repeatable: bool = False


@dataclass(frozen=True)
class CommandCall:
    """One use of a chat command: who sent it, and in which session."""

    id: str  #: The same if a crash makes the command run again.
    text: str  #: What follows the command's name.
    sender: Sender
    admin: bool
    private: bool
    session: SessionView


@dataclass(frozen=True)
class MemoryFile:
    """A file for a `Reply` that is on no disk, such as one that a command has generated."""

    name: str  #: With no folder.
    #: In text, configured secrets are masked as in a message. Bytes that hold one are refused.
    content: str | bytes


@dataclass(frozen=True)
class Reply:
    """A message for a chat, with its buttons and files."""

    text: str  #: Markdown.
    buttons: Buttons = ()
    files: tuple[Path | MemoryFile, ...] = ()  #: A path is on the gateway's own machine.
    silent: bool = False  #: It does not ring.
    #: The id of the session that it is about. A person's reply to it goes to that session.
    session: str | None = None


@dataclass(frozen=True)
class ToAgent:
    """A command's result: pass its message on to the agent, with its files and with this text."""

    text: str
    queued: bool = False  #: Wait for the next turn, and do not steer the one that is running.


@dataclass(frozen=True)
class Command:
    """A chat command. One with no description is left out of menus and help.

    It may answer with a string of plain text, which after a press of a button only the presser
    sees, with a `Reply`, or with `ToAgent`. The chat's later messages wait for it, for 60 s at
    most.
    """

    name: str
    description: str
    run: Callable[[CommandCall], Awaitable[Reply | ToAgent | str | None]]
    admin: bool = False
    #: No limit on messages refuses the command, and it cancels the downloads ahead of it.
    urgent: bool = False
    #: It changes nothing and returns no `ToAgent`, so later messages wait for it for only 1 s.
    read_only: bool = False


@dataclass(frozen=True)
class Operation(Generic[P]):
    """Something that the operator can ask of a running gateway. It returns JSON data."""

    name: str
    description: str
    params: type[P]
    run: Callable[[P], Awaitable[Any]]
    #: Its method and path under /api/v1. Fields of `params` may appear in the path as {name}.
    route: tuple[Literal["GET", "POST", "DELETE"], str] | None = None


@dataclass(frozen=True)
class StaticFiles:
    """The files directly in a folder, served on the HTTP port to anybody, without a key.

    So they hold no data: a page asks for the key and calls operations. It may load only files
    of the same origin, and can have no inline script or style.
    """

    path: str  #: Begins and ends with a slash. This address itself gives index.html.
    folder: Path


@dataclass(frozen=True)
class SessionChanged:
    """A session's view has changed."""

    session: SessionView


@dataclass(frozen=True)
class GraceExpired:
    """A background task's grace has run out. The task itself goes on."""

    session: SessionView
    task: str


@dataclass(frozen=True)
class Delivered:
    """A message reached a chat."""

    to: Address


class Extension:
    """Override what you need. A new one is made when the plugin's settings change.

    A method marked with `hookimpl` implements the hook of its name, as a wrapper too.
    """

    tools: Sequence[Tool[Any]] = ()
    commands: Sequence[Command] = ()
    operations: Sequence[Operation[Any]] = ()
    static_files: Sequence[StaticFiles] = ()
    #: Folders that agents' file tools are denied, because this extension's own tools guard them.
    protected: Sequence[Path] = ()
    #: The types of event that `observe` gets: those above, or another plugin's.
    observes: tuple[type, ...] = ()

    async def run(self) -> None:
        """Work in the background until cancelled. If this raises, it is called again later."""

    async def observe(self, event: Any) -> None:
        """Hear of an event, after its commit. An observer far behind loses the oldest events."""

    async def instructions(self, agent: str) -> str:
        """The hook `instructions`. An override needs no `hookimpl`."""
        return ""

    async def transcribe(self, attachment: Attachment, file: Path) -> str | None:
        """The hook `transcribe`. An override needs no `hookimpl`."""
        return None
