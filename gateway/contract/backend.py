"""A backend: a command line, and a codec between an agent's lines and the gateway's events."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Protocol

from gateway.contract.agent_events import AgentEvent
from gateway.contract.agent_requests import AgentRequest
from gateway.contract.checks import Finding
from gateway.contract.programs import Program
from gateway.contract.sandbox import Needs
from gateway.contract.settings import AgentSettings
from gateway.hosts.link import Link
from gateway.hosts.workspace import Workspace


class Capability(StrEnum):
    """What a backend can do beyond taking prompts. The chat is told of what is missing."""

    STEER = "steer"
    RESUME = "resume"
    FORK = "fork"
    IMAGES = "images"
    APPROVALS = "approvals"
    USAGE = "usage"
    COST = "cost"  #: Its usage has a price in dollars.
    COMPACT = "compact"  #: Takes "/compact" as a command prompt.
    STOP_TASK = "stop-task"
    SET_MODEL = "set-model"  #: Without a restart.
    SET_PERMISSIONS = "set-permissions"  #: Without a restart.
    TOOLS_INLINE = "tools-inline"  #: Reaches the gateway's tools through `McpRequest`.
    TOOLS_HTTP = "tools-http"  #: Reaches them at `Launch.tools_url`.


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Everything about one start of an agent."""

    #: With this session's own workspace, model and permissions, and plugins' instructions added.
    agent: AgentSettings
    env: Mapping[str, str]  #: The whole environment that the agent gets.
    resume_id: str | None = None
    fork: bool = False  #: Branch from `resume_id` and leave that conversation as it is.
    protected: tuple[Path, ...] = ()  #: Files and folders to deny the agent's file tools.
    readable: tuple[Path, ...] = ()  #: Folders outside the workspace to read without asking.
    tools_url: str | None = None
    tools_token: str | None = None
    #: How `workspace` reaches its host. The gateway sets it; None is this process's own machine.
    link: Link | None = field(default=None, repr=False, compare=False)
    #: A shell command that returns once the turn's checkpoint is taken. See `Backend.holds_tools`.
    before_tool: str | None = None
    #: If False, the agent gets the gateway's tools alone: no shell, files, web or other MCP server.
    own_tools: bool = True
    #: A person is still typing. There is time to prepare, but no message may come at all.
    early: bool = False

    @property
    def workspace(self) -> Workspace:
        """The way to the agent's folder, program and home, with the agent's environment."""
        return Workspace(self.agent.workspace, self.env, self.link)


@dataclass(frozen=True)
class Invocation:
    """The command line that starts an agent."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)  #: On top of `Launch.env`.
    #: Run it in a terminal. Its lines are then those that docs/host.md gives for terminals.
    terminal: bool = False


@dataclass(kw_only=True)
class Spawn:
    """What the host is about to start. The hook `before_spawn` changes it in place."""

    argv: list[str]
    env: dict[str, str]  #: The whole environment.


@dataclass(frozen=True, slots=True)
class Write:
    """One line for the agent's stdin, without its line end."""

    line: bytes


class Codec(Protocol):
    """One process's protocol, with no I/O and no clock.

    The gateway stores `snapshot()` together with its place in the agent's output and the writes
    that are due. After a crash it restores the codec and reads on, so the agent sees no
    reconnection, and a codec needs no handshake for one.
    """

    def start(self) -> Iterable[AgentEvent | Write]:
        """Open the conversation with a new process."""

    def decode(self, line: bytes) -> Iterable[AgentEvent | Write]:
        """Take one line of output. Lines that mean nothing to the codec yield nothing."""

    def encode(self, request: AgentRequest) -> Iterable[AgentEvent | Write]:
        """Carry out a request."""

    def snapshot(self) -> dict[str, Any]:
        """The codec's whole state as JSON data: small, and free of secrets."""


class LaunchError(Exception):
    """The agent cannot be started. The message goes to the chat, so it says what to do."""


@dataclass(frozen=True)
class Conversation:
    """A conversation in the agent's own records."""

    resume_id: str
    title: str
    updated_at: float


class Backend(ABC):
    """A kind of agent.

    A method that needs the agent's files or program is async, and asks `launch.workspace`.
    `command`, `conversations`, `terminal_command` and `program` may also be plain functions. They
    then run in a worker thread, and see only the gateway's own machine.
    """

    name: ClassVar[str]
    capabilities: ClassVar[frozenset[Capability]] = frozenset()
    settings: ClassVar[type[AgentSettings]] = AgentSettings
    #: The agent's own slash commands that could loosen its permissions. Only admins may use them.
    admin_commands: ClassVar[frozenset[str]] = frozenset()
    #: Slash commands that the agent is known to have before it has started and listed them.
    known_commands: ClassVar[frozenset[str]] = frozenset()
    #: Whether a gateway with no config file uses this backend.
    default: ClassVar[bool] = False
    #: Variables that the agent sets for its own commands, which `gateway install` must not record
    #: when it is one of those commands. `*` stands for any text.
    session_variables: ClassVar[frozenset[str]] = frozenset()
    #: Whether it takes the permissions "auto", in which a check of the agent's own stands in for
    #: most approvals.
    auto_mode: ClassVar[bool] = False
    #: Whether it honours `Launch.own_tools`. This is no `Capability`, which a backend that lists
    #: only those it lacks would claim unawares.
    own_tools_optional: ClassVar[bool] = False
    #: The variables that choose and pay for its model, which it inherits even when confined.
    model_variables: ClassVar[frozenset[str]] = frozenset()
    #: How those lines of its output begin that nobody waits for, such as streamed words. They are
    #: read in batches: with the next other line, or after 50 ms.
    batched_lines: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def command(self, launch: Launch) -> Invocation | Awaitable[Invocation]:
        """How to start the agent in its workspace. May raise `LaunchError`."""

    @abstractmethod
    def codec(self, launch: Launch) -> Codec:
        """The codec for a new process."""

    @abstractmethod
    def restore(self, snapshot: dict[str, Any]) -> Codec:
        """The codec for a running process. Snapshots of earlier releases must still load."""

    def holds_tools(self, launch: Launch) -> bool:
        """Whether the agent changes files only after an answer to a request, or `before_tool`.

        Then the turn's checkpoint is taken while the model thinks. Otherwise the prompt waits.
        """
        return False

    async def needs(self, launch: Launch) -> Needs:
        """What to open to the agent's sandbox, which does not exist yet.

        The answer must come from the settings and the environment: a confined agent writes its
        own files, so `launch.workspace` refuses.
        """
        return Needs(programs=(launch.agent.command or ())[:1])

    def home(self, launch: Launch) -> str:
        """Where the agent keeps its conversations. A resume id means something only there."""
        return launch.env.get("HOME", "")

    def conversations(
        self, launch: Launch
    ) -> Sequence[Conversation] | Awaitable[Sequence[Conversation]]:
        """The workspace's conversations, newest first."""
        return ()

    def terminal_command(self, launch: Launch) -> Invocation | Awaitable[Invocation | None] | None:
        """How to resume in the agent's own terminal UI, if it has one."""
        return None

    async def login_command(self, launch: Launch) -> Invocation | None:
        """How /login signs the agent in. May raise `LaunchError`, to say why it cannot.

        The command runs on pipes. It prints a link, may read a pasted code as a line of its stdin,
        and exits with 0 once it has signed in.
        """
        return None

    def program(self, launch: Launch) -> Program | Awaitable[Program | None] | None:
        """How the agent is detected and updated. May raise `LaunchError`."""
        return None

    async def variables(self, launch: Launch) -> Sequence[str]:
        """What `gateway install` records for the agent, where `*` stands for any text.

        Keys, the usual model providers' variables and those that begin with `name` need no mention.
        """
        return ()

    async def check(self, launch: Launch) -> Sequence[Finding]:
        """Whether the agent is installed and signed in."""
        return ()
