"""All that changes while a session runs. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.base.serial import stored
from gateway.contract.agent_events import (
    AgentStatus,
    Asked,
    Bound,
    McpRequest,
    Notice,
    Outcome,
    TaskKind,
    Todo,
)
from gateway.contract.children import ChildReport
from gateway.contract.messages import Sender
from gateway.contract.settings import Confinement, Permissions
from gateway.contract.views import State
from gateway.sessions.message import Message

#: The kinds of background task for which the chat shows typing and progress.
AWAITED = ("agent", "workflow")
_REPORT_KEPT = 30_000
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
    "unreachable",  # Its messages have failed, as its machine was out of reach for too long.
]


@stored("user bound notices status")
@dataclass(kw_only=True, slots=True)
class EarlyStart:
    """For whom a process was started ahead of a message, and what it has reported since."""

    user: str
    bound: Bound | None = None
    notices: list[Notice] = field(default_factory=list)
    status: AgentStatus = field(default_factory=AgentStatus)


@stored(
    "pid backend home fingerprint model permissions started_at resumed tools_token"
    " ready busy offset seq codec grants_withdrawn listed_kinds holds_tools terminal"
    " takes_effort effort sandbox_grants early",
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
    holds_tools: bool = False  #: See `Backend.holds_tools`.
    terminal: bool = False  #: See `Invocation.terminal`.
    takes_effort: bool = False  #: Its codec has said that it takes `SetEffort`.
    effort: str | None = None
    sandbox_grants: list[str] | None = None  #: See `Confinement.grants`. None if it is unconfined.
    early: EarlyStart | None = None  #: Until a message takes it up. See `early_start`.

    def reaches_beyond(self, confine: Confinement | None) -> bool:
        granted = self.sandbox_grants
        return confine is not None and (granted is None or not confine.grants.issuperset(granted))


@stored("number asked_at taken id problem late spans_background taken_at")
@dataclass(kw_only=True, slots=True)
class Checkpoint:
    """The state of the workspace's files at one end of a turn, from when it is asked for."""

    number: int
    asked_at: float
    taken: bool = False
    id: str | None = None  #: None outside a repository, or with a `problem`.
    problem: str = ""
    late: bool = False  #: Files may have changed between the moment that it stands for and itself.
    spans_background: bool = False  #: It ended the turn before, whose background work went on.
    taken_at: float = 0.0


@stored("id before after requester steps failed quiet ended_at work_id context_used posted_as")
@dataclass(kw_only=True, slots=True)
class TurnLog:
    """What a turn's record and receipt are made from."""

    id: int
    before: Checkpoint
    after: Checkpoint | None = None
    requester: str | None = None
    steps: int = 0
    failed: int = 0
    quiet: bool = False  #: It gets a receipt only if files changed.
    ended_at: float | None = None
    work_id: str | None = None  #: Names the progress message that becomes the receipt.
    context_used: float | None = None
    posted_as: str | None = None  #: The platform's id of its receipt, so far without the files.

    @property
    def awaits_receipt(self) -> bool:
        return not (self.posted_as or self.quiet)


@stored(
    "started_at draft draft_start steered posted retry tools_run log thinking todos follows",
    last_text="said",
    remark="aside",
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
    log: TurnLog | None = None
    thinking: bool = False
    todos: tuple[Todo, ...] = ()
    follows: tuple[str, ...] = ()  #: The keys of the messages that it follows up.


@stored("since notice sent gave_up")
@dataclass(kw_only=True, slots=True)
class Interruption:
    """A request to end the turn, which the agent has yet to honour."""

    since: float
    notice: str  #: For the chat, once the turn has ended. Empty if nobody need know.
    sent: bool = False
    gave_up: bool = False  #: The turn has stalled, and so counts as a failure.


@stored("name summary ok dispatches opened_at closes_at max_wait turn exit_code output")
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
    turn: int | None = None  #: The id of the turn whose step it is.
    exit_code: int | None = None
    output: str = ""


@stored(
    "asked token asked_at requester reminded answers picked shown rung shared_card number",
    from_gateway="ours",
)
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
    shown: bool = True  #: Its card has been posted.
    rung: bool = True  #: The chat has rung for it.
    shared_card: str = ""  #: The id of its card, if that shows other requests too.
    number: int = 0  #: Its number on such a card.

    @property
    def card(self) -> str:
        return self.shared_card or self.token


@stored(
    "kind description started_at progress_at paused_for lasts note requester inferred expired"
    " messages paused_since",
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
    messages: tuple[str, ...] = ()  #: The keys of those for which it was begun.
    paused_since: float | None = None  #: Since when a child has waited for a person or a machine.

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


@stored("id requester outcome text error receipts files final discarded")
@dataclass(kw_only=True, slots=True)
class OpenReport:
    """What a child has to report so far."""

    id: str
    requester: Sender | None
    outcome: Outcome = "done"
    text: str = ""
    error: str = ""  #: The latest.
    receipts: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    final: bool = False  #: The child has been stopped, and the text already says so.
    discarded: bool = False  #: Nobody is to get it.

    def add(self, text: str) -> None:
        """An answer is both posted and settles its messages, but is reported once."""
        if self.final or self.text.endswith(text.strip()):
            return
        whole, half = f"{self.text}\n\n{text}".strip(), _REPORT_KEPT // 2
        self.text = whole if len(whole) <= _REPORT_KEPT else f"{whole[:half]}\n[…]\n{whole[-half:]}"


@stored("since card told_of_stop")
@dataclass(kw_only=True, slots=True)
class Outage:
    """The machine that runs the agent is out of reach."""

    since: float
    card: str | None = None  #: The key of the notice that says so.
    told_of_stop: bool = False  #: The chat knows that the end of the turn has to wait.


@stored(
    "process messages deferred turn tools asks tasks grants commands models defaults"
    " requester private busy_since quiet_since used_at crashes failures unread read_at"
    " terminal_card settled_on_cards answered_at tool_refusals"
    " parked grantors chosen_by answered_by asking_since woke_at crashed_on"
    " history_owed history_prompt unreported status status_for effort_checked last_effort"
    " model_dropped outage children children_to_stop report reports was_reset took_over"
    " turns_begun checkpoints_asked next_checkpoint ended_turns added_context",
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
    #: For each card that is answered in part: the text of what is settled.
    settled_on_cards: dict[str, list[str]] = field(default_factory=dict)
    answered_at: float = 0.0  #: When a person last answered an ask.
    tasks: dict[str, BackgroundTask] = field(default_factory=dict)
    #: The children that owe it a report, by their ids. Unlike `tasks`, they need no process.
    children: dict[str, BackgroundTask] = field(default_factory=dict)
    children_to_stop: list[str] = field(default_factory=list)
    was_reset: bool = False  #: By /new, a deletion or a child's stop; until its next use.
    report: OpenReport | None = None  #: In a child, while it is at work.
    reports: list[ChildReport] = field(default_factory=list)  #: Until each is acknowledged.
    #: Tasks that have ended, until a turn begins to report them or the session becomes idle.
    unreported: list[BackgroundTask] = field(default_factory=list)
    #: The agent's requests to the gateway's tools that await a reply.
    tool_requests: dict[str, McpRequest] = field(default_factory=dict)
    #: Whether a person allowed each recent call to one of the gateway's tools.
    tool_decisions: dict[str, bool] = field(default_factory=dict)
    tool_refusals: dict[str, str] = field(default_factory=dict)  #: Where they said why not.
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
    took_over: bool = False  #: The history that is owed is another agent's.
    history_prompt: str | None = None  #: The id of the latest prompt that carried the history.
    unread: str | None = None  #: What came while the chat was on another session.
    read_at: float = 0.0
    #: While the messages wait for a terminal, the key of the notice that says so.
    terminal_card: str | None = None
    outage: Outage | None = None
    added_context: list[AddedContext] = field(default_factory=list)
    turns_begun: int = 0
    checkpoints_asked: int = 0
    next_checkpoint: Checkpoint | None = None  #: The one before the turn that is about to begin.
    ended_turns: list[TurnLog] = field(default_factory=list)  #: Until each one's record is final.
    status: AgentStatus = field(default_factory=AgentStatus)  #: What it has reported of itself.
    #: The backend, model and effort that were wanted at the last step, and that `status` is about.
    status_for: tuple[str, str | None, str | None] | None = None
    last_effort: str | None = None  #: The latest one set, which a resumed conversation may keep.
    #: The chat has gone back to the agent's default model, and no process has been told yet.
    model_dropped: bool = False
    effort_checked: bool = False  #: Whether the model takes the chosen effort has been looked at.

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

    @property
    def awaited_tasks(self) -> list[BackgroundTask]:
        return [task for task in self.tasks_in_grace if task.kind in AWAITED]

    @property
    def awaited_children(self) -> list[BackgroundTask]:
        return [task for task in self.children.values() if not task.expired]

    @property
    def is_active(self) -> bool:
        """Whether the next gateway has to carry on with it."""
        owes = self.report or self.reports or self.children
        return bool(self.process or self.messages or self.ended_turns or owes)


def phase(state: SessionState) -> State:
    """What the session is doing, as people and plugins are told."""
    if state.outage:
        return "unreachable"
    if state.asks:
        return "asking"
    if state.turn or state.messages:
        return "working"
    if state.tasks_in_grace or state.awaited_children:
        return "waiting"
    if not state.process:
        return "stopped"
    return "idle" if state.idle or state.process.early else "working"


def typing(state: SessionState) -> bool:
    """Whether the chat should show typing."""
    held_up = state.asks or state.terminal_card or state.outage
    children = any(not child.paused_since for child in state.awaited_children)
    return not held_up and bool(state.turn or state.messages or state.awaited_tasks or children)


def work_id(state: SessionState) -> str | None:
    """Names the stretch of work that one progress message covers; None if there is no work."""
    if state.messages and all(message.silent_if for message in state.messages):
        return None  # A scheduled check shows nothing unless it has something to report.
    if state.terminal_card or state.outage:
        return None  # A notice says why nothing is seen to happen.
    if state.busy_since:
        return f"{int(state.busy_since * 1000):x}"
    awaited = state.awaited_tasks or state.awaited_children
    return f"after-{int(state.used_at * 1000):x}" if awaited else None
