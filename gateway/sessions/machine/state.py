"""All that changes while a session runs. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.base.serial import stored
from gateway.contract.agent_events import AgentStatus, Asked, McpRequest, TaskKind
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions
from gateway.contract.views import State
from gateway.sessions.message import Message

#: The kinds of background task for which the chat shows typing and progress.
AWAITED = ("agent", "workflow")
#: Why the gateway ends a process. These words are stored; `lifecycle` has each as a sentence.
StopReason = Literal[
    "idle",
    "room",  # Evicted, to free a slot.
    "settings",
    "host",
    "closed",
    "revoked",
    "shutdown",
    "unready",  # The agent did not start in time.
    "unheeded",  # The agent ignored an interruption.
    "context",  # The conversation to resume is gone.
    "unreadable",  # The agent's output cannot be read.
    "killed",  # A person said stop while no step could be stored.
]


@stored(
    "pid backend home fingerprint model permissions started_at resumed tools_token"
    " ready busy offset seq codec grants_withdrawn listed_kinds",
    launch_id="launch",
    stop_reason="ending",
    survivors_ignored="abandoned",
)
@dataclass(kw_only=True, slots=True)
class Process:
    """The agent's process, and the settings that it has now."""

    launch_id: str  #: The host's name for the process.
    pid: int
    backend: str
    home: str
    fingerprint: str  #: `Policy.fingerprint` when the process started.
    model: str | None
    permissions: Permissions
    started_at: float
    resumed: bool = False
    tools_token: str | None = None
    ready: bool = False
    busy: bool = False  #: The agent itself says that it is at work.
    stop_reason: StopReason | None = None  #: Set to have the process ended.
    survivors_ignored: bool = False  #: The operator says not to wait for its leftover processes.
    grants_withdrawn: bool = False  #: It still has grants that the session has lost.
    offset: int = 0  #: How many bytes of the agent's output this state includes.
    seq: int = 0  #: The number of the latest line of input.
    codec: dict[str, Any] = field(default_factory=dict)  #: The codec's snapshot.
    #: The kinds of task that the agent has listed, and that therefore need not be inferred.
    listed_kinds: list[TaskKind] = field(default_factory=list)


@stored(
    "started_at draft draft_start steered posted retry tools_run", last_text="said", remark="aside"
)
@dataclass(kw_only=True, slots=True)
class Turn:
    """The agent's work from taking up a prompt to giving its answer."""

    started_at: float
    draft: str = ""  #: The end of the text being written.
    draft_start: str = ""  #: What comes before `draft`.
    last_text: str = ""  #: The latest finished text, until it is clear whether it is the answer.
    remark: str = ""  #: The latest finished text that was not the answer.
    steered: bool = False  #: A message joined the turn, and has had no reply yet.
    posted: list[str] = field(default_factory=list)  #: Digests of the texts that the chat has.
    retry: str = ""  #: Why the agent is retrying its model.
    tools_run: int = 0


@stored("since notice sent gave_up")
@dataclass(kw_only=True, slots=True)
class Interruption:
    """A request to end the turn, which the agent has yet to honour."""

    since: float
    notice: str  #: For the chat, once the turn has ended. Empty if nobody need know.
    sent: bool = False
    gave_up: bool = False  #: The turn has stalled, and so counts as a failure.


@stored("name summary ok dispatches opened_at closes_at max_wait")
@dataclass(kw_only=True, slots=True)
class ToolUse:
    """A tool call of the agent that has not ended."""

    name: str | None = None  #: None while updates have come but the call itself has not.
    summary: str = ""
    ok: bool | None = None
    dispatches: Literal["agent", "workflow"] | None = None
    opened_at: float | None = None  #: From when the call's age is counted.
    closes_at: float | None = None  #: When a call that outlived its turn counts as interrupted.
    max_wait: float | None = None  #: See `ToolUpdated.max_wait`.


@stored("asked token asked_at requester reminded answers picked", from_gateway="ours")
@dataclass(kw_only=True, slots=True)
class Ask:
    """An approval, a set of questions or a plan that a person has yet to answer."""

    asked: Asked
    token: str  #: The id in the buttons of the question now shown.
    asked_at: float
    requester: str | None  #: The id of the person who may answer, besides admins.
    from_gateway: bool = False  #: One of the gateway's own tools asks, and not the agent.
    reminded: bool = False
    answers: list[str] = field(default_factory=list)
    picked: list[int] = field(default_factory=list)  #: The options ticked so far.


@stored(
    "kind description started_at progress_at paused_for lasts note requester inferred expired",
    notified="told",
)
@dataclass(kw_only=True, slots=True)
class BackgroundTask:
    """Work that the agent carries on outside a turn."""

    kind: TaskKind
    description: str
    started_at: float
    progress_at: float
    paused_for: float = 0.0  #: The seconds spent asleep or waiting for a person, since its start.
    lasts: float = 0.0
    note: str = ""
    requester: Sender | None = None
    inferred: bool = False  #: The task is known only from the tool call that began it.
    expired: bool = False  #: The task's grace has run out.
    notified: bool = False  #: The chat has been told of that.

    @property
    def counts_from(self) -> float:
        """The task's start, as its deadlines see it."""
        return self.started_at + self.paused_for


@stored("key text prompt_id told")
@dataclass(kw_only=True, slots=True)
class AddedContext:
    """Something that happened between turns, of which the agent is to be told."""

    key: str
    text: str
    prompt_id: str | None = None  #: The latest prompt that carried it.
    told: bool = False


@stored(
    "process messages deferred turn tools asks tasks grants commands models defaults"
    " requester private busy_since quiet_since used_at crashes failures unread read_at"
    " terminal_card"
    " parked grantors chosen_by answered_by asking_since woke_at crashed_on"
    " history_owed history_prompt unreported status"
    " added_context",
    interruption="stopping",
    tool_requests="calls",
    tool_decisions="verdicts",
    last_platform_id="last_source",
    last_output_at="heard_at",
    idle="settled",
)
@dataclass(kw_only=True, slots=True)
class SessionState:
    process: Process | None = None
    messages: list[Message] = field(default_factory=list)  #: The messages not yet settled.
    #: Messages whose agent failed to start. They are sent along with the next message.
    deferred: list[Message] = field(default_factory=list)
    parked: list[Message] = field(default_factory=list)  #: Too old to run unasked.
    turn: Turn | None = None
    interruption: Interruption | None = None
    tools: dict[str, ToolUse] = field(default_factory=dict)
    asks: dict[str, Ask] = field(default_factory=dict)  #: Open asks, by the agent's id for each.
    tasks: dict[str, BackgroundTask] = field(default_factory=dict)
    #: Tasks that have ended, until a turn begins to report them or the session becomes idle.
    unreported: list[BackgroundTask] = field(default_factory=list)
    #: The agent's requests to the gateway's tools that await a reply.
    tool_requests: dict[str, McpRequest] = field(default_factory=dict)
    #: Whether a person allowed each recent call to one of the gateway's tools.
    tool_decisions: dict[str, bool] = field(default_factory=dict)
    grants: list[str] = field(default_factory=list)  #: Rules from "Allow for session".
    grantors: list[Sender] = field(default_factory=list)  #: Who pressed that.
    chosen_by: str | None = None  #: On whose word it has its agent and permissions.
    answered_by: str | None = None  #: Whose answer may yet make the agent loosen its mode.
    commands: tuple[str, ...] = ()  #: The agent's own slash commands.
    models: tuple[str, ...] = ()
    #: The configured model and permissions at the last step. A change to one voids its override.
    defaults: tuple[str | None, Permissions] | None = None
    requester: Sender | None = None  #: Whose message the agent works on, or last worked on.
    private: bool = False  #: Whether the latest message of a person came from a private chat.
    last_platform_id: str | None = None  #: The platform's id of the latest message sent on.
    busy_since: float | None = None  #: Since when there has been a turn or a message.
    last_output_at: float = 0.0  #: From when the agent's silence is counted.
    asking_since: float | None = None  #: Since when the clocks stand still for a person.
    woke_at: float = 0.0  #: The machine's sleep until then has been taken off the clocks.
    quiet_since: float | None = None  #: Since when nothing has been outstanding.
    idle: bool = False  #: The quiet has lasted long enough that no follow-up turn is coming.
    used_at: float = 0.0  #: When a message last came, a turn ended, or a terminal opened it.
    crashes: int = 0  #: How often the agent has crashed on the messages of `crashed_on`.
    crashed_on: list[str] = field(default_factory=list)  #: Keys of messages.
    failures: int = 0  #: How many turns in a row have failed.
    history_owed: bool = False  #: The agent has lost its conversation, and needs the history.
    history_prompt: str | None = None  #: The id of the latest prompt that carried the history.
    unread: str | None = None  #: What came while the chat was on another session.
    read_at: float = 0.0
    #: While the messages wait for a terminal, the key of the notice that says so.
    terminal_card: str | None = None
    added_context: list[AddedContext] = field(default_factory=list)
    status: AgentStatus = field(default_factory=AgentStatus)  #: What it has reported of itself.

    @property
    def context_used(self) -> float | None:
        """How full the agent's context is, from 0 to 1, if it has said."""
        return self.status.context_used

    @property
    def in_flight(self) -> list[Message]:
        """The messages that the agent has been sent."""
        return [message for message in self.messages if message.stage != "held"]

    @property
    def held(self) -> list[Message]:
        """The messages that the agent has not been sent yet."""
        return [message for message in self.messages if message.stage == "held"]

    @property
    def tasks_in_grace(self) -> list[BackgroundTask]:
        return [task for task in self.tasks.values() if not task.expired]


def phase(state: SessionState) -> State:
    """What the session is doing, as people and plugins are told."""
    if state.asks:
        return "asking"
    if state.turn or state.messages:
        return "working"
    if not state.process:
        return "stopped"
    if state.tasks_in_grace:
        return "waiting"
    return "idle" if state.idle else "working"


def typing(state: SessionState) -> bool:
    """Whether the chat should show typing."""
    awaited = any(task.kind in AWAITED for task in state.tasks_in_grace)
    waits_for_person = state.asks or state.terminal_card
    return not waits_for_person and bool(state.turn or state.messages or awaited)
