"""What an agent does, in one vocabulary for every backend. Codecs produce these."""

from dataclasses import dataclass
from typing import Any, Literal

from gateway.contract.messages import Buttons
from gateway.contract.settings import Permissions

#: What a piece of background work is, which decides its grace.
TaskKind = Literal["agent", "workflow", "shell", "monitor", "wakeup"]
#: How a turn ended.
Outcome = Literal["done", "interrupted", "failed"]


@dataclass(frozen=True, slots=True)
class Ready:
    """The agent can take requests. None is encoded before this."""

    commands: tuple[str, ...] = ()  #: The agent's own slash commands and skills, without the slash.
    models: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Bound:
    """The id with which a later process resumes this conversation."""

    resume_id: str
    asked_for: bool = False  #: The user's own command began this conversation, so nothing was lost.


@dataclass(frozen=True, slots=True)
class ContextLost:
    """The conversation to resume is gone. The gateway ends this process and starts afresh."""

    reason: str


@dataclass(frozen=True, slots=True)
class TurnStarted:
    """A turn began, or more prompts joined it. A turn that nobody prompted has no prompts."""

    prompts: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class TextDelta:
    """The next piece of the text being written. Disposable: `Said` repeats it."""

    text: str


@dataclass(frozen=True, slots=True)
class Said:
    """A finished block of the main agent's text."""

    text: str


@dataclass(frozen=True, slots=True)
class TurnExtended:
    """What was last said was a whole answer, but something such as a hook has the turn go on."""


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A complete tool call of the main agent."""

    id: str
    name: str
    summary: str = ""  #: One line of plain text, such as the command.
    #: The call leaves such work running. When it ends it counts as a task, unless the agent lists
    #: tasks of that kind. To correct this, repeat the event before `ToolEnded`.
    dispatches: Literal["agent", "workflow"] | None = None


@dataclass(frozen=True, slots=True)
class ToolUpdated:
    """More is known about a call. This and `ToolEnded` may come before `ToolStarted`."""

    id: str
    summary: str
    #: The call runs on while the agent carries on, and the agent waits for it at most so many
    #: seconds at a time. From now on it excuses only that much of the turn's silence.
    max_wait: float | None = None


@dataclass(frozen=True, slots=True)
class ToolEnded:
    """A tool call of the main agent has finished."""

    id: str
    ok: bool = True
    exit_code: int | None = None  #: Of a command, if the agent gives it.
    output: str = ""  #: What a command printed, or why a call failed. Only its end is kept.


@dataclass(frozen=True, slots=True)
class Thinking:
    """The model is reasoning. That lasts until its next words or its next tool call."""


@dataclass(frozen=True, slots=True)
class Todo:
    """An item of the agent's task list."""

    text: str
    done: bool = False
    active: bool = False  #: The agent is working on it.


@dataclass(frozen=True, slots=True)
class TodosChanged:
    """The agent's whole task list, which the progress message shows until the turn ends."""

    todos: tuple[Todo, ...]


@dataclass(frozen=True, slots=True)
class Question:
    """One question of an `Asked`."""

    text: str
    options: tuple[str, ...] = ()  #: A typed answer is always possible too.
    details: tuple[str, ...] = ()  #: What each option means, in the same order.
    several: bool = False


@dataclass(frozen=True, slots=True)
class LastingRule:
    """What "Always allow" saves for an agent in a project. The gateway keeps and applies it.

    A later request is allowed unasked if every rule that it offers has been saved. So offer a
    rule with each request that `covers` describes, and with no other.
    """

    key: str  #: Rules are compared by this alone. It is stored, so its spelling never changes.
    covers: str  #: Plain text, such as "commands that start with “pytest”".


@dataclass(frozen=True, slots=True)
class FileEdit:
    """What a request would do to one file, as far as the agent says."""

    path: str
    #: "write" is "create" or "overwrite". The gateway finds out which, and fills in `old` for it
    #: and for "delete".
    kind: Literal["write", "create", "overwrite", "edit", "delete"]
    old: str = ""  #: For "edit", it and `new` may be just a part of the file.
    new: str = ""
    patch: str = ""  #: In place of those: the lines of a unified diff, without the files' names.
    moved_to: str = ""
    note: str = ""  #: A few words of plain text, to follow the file's name.
    secret: bool = False  #: The lines that the file holds now are counted, and not shown.


@dataclass(frozen=True, slots=True)
class Asked:
    """The agent waits for a person. This may happen between turns."""

    id: str
    kind: Literal["approval", "question", "plan"]
    title: str  #: Plain text, such as "Run a command".
    detail: str = ""  #: Markdown: the command, the diff or the plan.
    scope: str | None = None  #: What "Allow for session" would allow; None if it is not on offer.
    questions: tuple[Question, ...] = ()
    background: bool = False  #: A sub-agent asks, so the request outlives the turn.
    #: `scope` as entries of `allowed_tools`. Once allowed, the session's later launches get them.
    rules: tuple[str, ...] = ()
    agent: str = ""  #: Which sub-agent asks, in plain text, such as its description.
    #: All of a request whose `detail` was shortened, as plain text of at most 200,000 characters.
    full_detail: str = ""
    offers_edits: bool = False  #: For a plan: the codec honours `Answer.accept_edits`.
    #: For an approval: the rules that together cover it. With none, "Always allow" is not offered.
    lasting: tuple[LastingRule, ...] = ()
    #: The model gets the `Answer.reason` of a denial. Else a person's reason comes as a `Prompt`.
    hears_reason: bool = False
    #: Set by `previews.with_changes`. The gateway looks at these files, and words the card anew.
    changes: tuple[FileEdit, ...] = ()
    #: The request does nothing but read these absolute paths. If they really lead to ordinary files
    #: of the workspace, the gateway allows it unasked. `*` is any part of a name, and a final `/**`
    #: the content of all that is in a folder.
    reads: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class AskWithdrawn:
    """The agent no longer waits for the answer to an `Asked`."""

    id: str


@dataclass(frozen=True, slots=True)
class Task:
    """A piece of background work."""

    id: str
    kind: TaskKind
    description: str
    lasts: float = 0.0  #: Seconds from now to a monitor's timeout or a wake-up's firing.


@dataclass(frozen=True, slots=True)
class TasksChanged:
    """The complete set of background tasks."""

    tasks: tuple[Task, ...]


@dataclass(frozen=True, slots=True)
class TaskProgress:
    """A sign of life from one task, which renews its grace."""

    id: str
    note: str = ""


@dataclass(frozen=True, slots=True)
class Activity:
    """The agent's own account of whether it is busy. Not every backend gives one."""

    busy: bool


@dataclass(frozen=True, slots=True)
class Retrying:
    """The agent is trying its model again."""

    attempt: int
    limit: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the chat should be told at once, in Markdown."""

    text: str
    silent: bool = False  #: It does not ring.


@dataclass(frozen=True, slots=True)
class SignedOut:
    """The agent's login is missing or was refused. The gateway's status says so until it works."""


@dataclass(frozen=True, slots=True)
class UsageWarning:
    """A subscription is near a limit, or past it. The chat is told once until the limit resets."""

    limit: str  #: Its name in plain text, such as "weekly limit".
    used: float | None = None  #: How much of it is used up, from 0 to 1.
    resets_at: float | None = None  #: In seconds since the epoch.
    paid: bool = False  #: The limit is reached, and further work costs extra.


@dataclass(frozen=True, slots=True)
class Quota:
    """One limit of a subscription, and how much of it is used up."""

    limit: str  #: Its name in plain text, such as "weekly limit".
    used: float  #: From 0 to 1.
    resets_at: float | None = None  #: In seconds since the epoch.


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill or slash command that the user has given the agent, and that it did not come with."""

    name: str  #: Without the slash. `Ready.commands` has it too.
    description: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentStatus:
    """What the agent says of itself. A field that is None leaves what was reported before."""

    model: str | None = None  #: The model that really runs, and not an alias such as "default".
    effort: str | None = None  #: How hard that model thinks. Empty if nothing is set.
    #: The efforts on offer for that model. A codec that reports these before `Ready`, even if there
    #: are none, takes `SetEffort`. It reports `effort` again after that, and after `SetModel`.
    efforts: tuple[str, ...] | None = None
    context_tokens: int | None = None  #: How many tokens the conversation takes up now.
    context_window: int | None = None  #: How many it may take up.
    quotas: tuple[Quota, ...] | None = None  #: Each replaces the one of the same name.
    skills: tuple[Skill, ...] | None = None
    #: The names of the MCP servers that do not work, each with the reason. The chat is told once.
    broken_servers: dict[str, str] | None = None
    #: The model of a new conversation, for which none is chosen. It is kept from one process to the
    #: next, and `SetModel` names it when the chat goes back to the default.
    default_model: str | None = None

    @property
    def context_used(self) -> float | None:
        """How full the context is, from 0 to 1, if that is known."""
        if not (self.context_tokens and self.context_window):
            return None
        return min(self.context_tokens / self.context_window, 1.0)


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """The turn is alive, with nothing to show for it. Not for keep-alives or background work."""


@dataclass(frozen=True, slots=True)
class ModeChanged:
    """The agent changed mode by itself, as on entering or leaving plan mode.

    Before `Ready`, in a process started with "bypass", it means that the agent may not have that
    mode. The gateway then replaces the process.
    """

    permissions: Permissions


@dataclass(frozen=True, slots=True)
class Titled:
    """The agent has named the conversation. A title that a person gave outranks it."""

    title: str


@dataclass(frozen=True, slots=True)
class McpRequest:
    """A JSON-RPC message for the gateway's tools. `McpReply` answers it."""

    id: str
    message: dict[str, Any]
    call_id: str | None = None  #: For `tools/call`: the agent's stable id for that call.


@dataclass(frozen=True, slots=True)
class Usage:
    """What one turn used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0


@dataclass(frozen=True, slots=True)
class TurnEnded:
    """`text` is the answer, or for a failed turn the error and what to do about it."""

    prompts: tuple[str, ...]
    text: str
    outcome: Outcome = "done"
    usage: Usage = Usage()
    buttons: Buttons = ()  #: To go under the answer.
    #: A failure's `text` has all the advice there is. To others that repeat, the gateway adds some.
    explained: bool = False


@dataclass(frozen=True, slots=True)
class PromptsDropped:
    """These prompts will get no turn. Each prompt ends in this or in `TurnEnded`."""

    prompts: tuple[str, ...]


#: Anything that a codec can report.
AgentEvent = (
    Ready
    | Bound
    | ContextLost
    | TurnStarted
    | TextDelta
    | Said
    | TurnExtended
    | ToolStarted
    | ToolUpdated
    | ToolEnded
    | Thinking
    | TodosChanged
    | Asked
    | AskWithdrawn
    | TasksChanged
    | TaskProgress
    | Activity
    | Retrying
    | Notice
    | SignedOut
    | UsageWarning
    | AgentStatus
    | Heartbeat
    | ModeChanged
    | Titled
    | McpRequest
    | TurnEnded
    | PromptsDropped
)
