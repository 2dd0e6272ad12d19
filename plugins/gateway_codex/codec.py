"""Between the app server's lines and the gateway's events."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, assert_never

from gateway.api import (
    AgentEvent,
    AgentRequest,
    AgentStatus,
    Answer,
    Asked,
    AskWithdrawn,
    Bound,
    ContextLost,
    Heartbeat,
    Interrupt,
    JsonCodec,
    Launch,
    McpReply,
    ModeChanged,
    Notice,
    PermissionRules,
    Prompt,
    PromptsDropped,
    Ready,
    Said,
    SetEffort,
    SetModel,
    SetPermissions,
    StopTask,
    TaskProgress,
    TextDelta,
    Thinking,
    Titled,
    Write,
    code,
    escape,
    jsonrpc,
    stored,
)
from gateway_codex import handshake, installation, items, limits
from gateway_codex.asks import Asks
from gateway_codex.hooks import Hooks
from gateway_codex.settings import ignored_rules, sandboxed
from gateway_codex.tasks import Tasks
from gateway_codex.thread import Thread
from gateway_codex.turns import Turns
from gateway_codex.wire import Json, Output

_PLAN = "plan"
_RETRY_ADVICE = "Once that is put right, send your message again. Or begin afresh with /new."
_RESTART_ADVICE = "Once that is put right, /new starts it again."
_NO_BYPASS = (
    "⚠️ A policy in Codex's requirements forbids `bypass`, so this session's permissions are `ask`."
)
_POLICY_ADVICE = (
    "An administrator limits how Codex may run. Most such policies allow `sandbox = true` in the "
    "agent's config, under which commands may read any file without asking."
)
#: How Codex says that its requirements exclude a setting.
_BANNED = "is not in the allowed set"
#: How Codex says that the conversation to resume does not exist.
_GONE = ("no rollout found", "thread not found", "invalid thread id", "invalid session id")


@stored(
    "thread rules turns tasks asks hooks plan awaiting_plan compacting deferred interrupting",
    open_error="broken",
)
@dataclass
class CodexCodec(JsonCodec):
    thread: Thread = field(default_factory=Thread)
    rules: PermissionRules = field(default_factory=PermissionRules)
    turns: Turns = field(default_factory=Turns)
    tasks: Tasks = field(default_factory=Tasks)
    asks: Asks = field(default_factory=Asks)
    hooks: Hooks = field(default_factory=Hooks)
    #: Why this process has no conversation.
    open_error: str = ""
    #: The plan that this turn has proposed.
    plan: str = ""
    awaiting_plan: bool = False
    compacting: bool = False
    #: The input of each prompt that waits for a compaction, or for the conversation to open.
    deferred: dict[str, list[Json]] = field(default_factory=dict)
    #: An interrupt came between two of Codex's turns, and is meant for the next.
    interrupting: bool = False

    def __post_init__(self) -> None:
        self._start_output: Sequence[AgentEvent | Write] = ()
        #: The request that opens the conversation. It holds the token, so no snapshot has it.
        self._open_request: Write | None = None

    @classmethod
    def for_launch(cls, launch: Launch) -> Self:
        agent, home = launch.agent, installation.home(launch)
        rules = PermissionRules.for_launch(launch, home)
        rules.protected.append(str(home / "auth.json"))
        thread = Thread(
            model=agent.model,
            instructions=agent.instructions,
            sandboxed=sandboxed(agent),
            own_tools=launch.own_tools,
        )
        thread.awaited.append("skills/list")
        if agent.permissions == "bypass":
            thread.awaited.append(handshake.POLICY)
        codec = cls(thread, rules)
        codec.turns.confined = bool(agent.confine)
        codec._start_output = lines = handshake.lines(launch)
        codec._open_request = lines[-1]
        if not launch.resume_id and (ignored := ignored_rules(launch)):
            text = f"These allowed tools mean nothing to Codex: {', '.join(map(code, ignored))}."
            codec._start_output = [Notice(text), *lines]
        return codec

    # To the agent

    def start(self) -> Sequence[AgentEvent | Write]:
        return self._start_output

    def encode(self, request: AgentRequest) -> Output:
        match request:
            case Prompt():
                yield from self._prompt(request)
            case Interrupt():
                yield from self._interrupt()
            case Answer() if request.id == _PLAN:
                yield from self._answer_plan(request)
            case Answer():
                yield from self.asks.answer(request, self.rules)
            case StopTask():
                yield from self.tasks.stop(request.id, self.thread.id)
            case SetModel():
                self.thread.model = request.model
                yield self.thread.status()
            case SetEffort():
                self.thread.chosen_effort = request.effort
                yield self.thread.status()
            case SetPermissions():
                self.rules.permissions = request.permissions
            case McpReply():  # Codex reaches the tools over HTTP, so no request awaits this.
                pass
            case _:
                assert_never(request)

    def _prompt(self, prompt: Prompt) -> Output:
        if prompt.command and prompt.text.split()[0][1:] in self.thread.skills:
            prompt = replace(prompt, text=prompt.text.replace("/", "$", 1), command=False)
        content: list[Json] = [
            {"type": "text", "text": prompt.text},
            *(
                {"type": "image", "url": f"data:{i.media_type};base64,{i.base64}"}
                for i in prompt.images
            ),
        ]
        if self.open_error and self._open_request and not (prompt.command or self.thread.awaited):
            self.thread.awaited.append("thread")
            yield self._open_request
        if self.compacting or (self.open_error and self.thread.awaited and not prompt.command):
            self.deferred[prompt.id] = content
            return
        yield from self._withdraw_plan()
        self.turns.sent[prompt.id] = None
        command = prompt.text.split()[0] if prompt.command else None
        if self.open_error:
            yield from self._refuse_unopened(prompt.id)
        elif command == "/compact":
            self.compacting = True
            if prompt.text.split()[1:]:
                yield Notice(
                    "Codex takes no guidance on what to keep, and compacts as it sees fit."
                )
            yield jsonrpc.request("thread/compact/start", prompt.id, threadId=self.thread.id)
        elif command == prompt.text.strip():  # With words after it, it begins a sentence.
            why = f"{command} is no command here."
            yield from self.turns.refused(
                prompt.id, why, "Codex's own work only in its terminal UI."
            )
        else:
            yield self.thread.send(prompt.id, content, self.rules.permissions)

    def _refuse_unopened(self, prompt: str) -> Output:
        self.turns.sent[prompt] = None
        advice = _RETRY_ADVICE if self._open_request else _RESTART_ADVICE
        return self.turns.refused(prompt, self.open_error, advice)

    def _interrupt(self) -> Output:
        if self.deferred:
            yield PromptsDropped(tuple(self.deferred))
            self.deferred = {}
        if turn := self.turns.running:
            yield jsonrpc.request("turn/interrupt", turn, threadId=self.thread.id, turnId=turn)
        elif self.awaiting_plan:
            yield from self._withdraw_plan()
            yield self.turns.end("interrupted")
        else:
            self.interrupting = self.turns.open

    def _answer_plan(self, answer: Answer) -> Output:
        if not self.awaiting_plan:
            return
        self.awaiting_plan, self.turns.answer = False, ""
        if answer.decision == "deny":
            text = f"The plan is not approved. Revise it only if this asks you to: {answer.reason}"
        else:
            text = "The plan is approved. Implement it."
            yield from self.rules.approve_plan(answer)
        yield self.thread.send(_PLAN, [{"type": "text", "text": text}], self.rules.permissions)

    def _withdraw_plan(self) -> Output:
        if self.awaiting_plan:
            self.awaiting_plan = False
            yield AskWithdrawn(_PLAN)

    # From the agent

    def receive(self, message: Json) -> Output:
        if "method" not in message:
            method, about = jsonrpc.subject(message)
            if "error" in message:
                yield from self._failure(method, about, message["error"]["message"])
            else:
                yield from self._result(method, about, message["result"])
        elif "id" in message:
            try:
                thread = message["params"].get("threadId", self.thread.id)
                foreign, agent = thread != self.thread.id, self.tasks.agents.get(thread)
                name = agent.description if agent else ""
                yield from self.asks.ask(message, self.rules, background=foreign, agent=name)
            except self.MALFORMED:  # An unanswered request would block the agent for good.
                why = "The gateway could not read this request."
                yield jsonrpc.refuse(message["id"], jsonrpc.INVALID_PARAMS, why)
        else:
            yield from self._notification(message["method"], message["params"])

    def _result(self, method: str, about: str, result: Json) -> Output:
        match method:
            case "config/read" | "model/list":
                self.thread.read_settings(result)
                yield from self._ready_if_opened(method)
            case "skills/list":
                yield self.thread.read_skills(result)
                yield from self._ready_if_opened(method)
            case handshake.POLICY:
                self.thread.read_policy(result)
                if self.thread.bypass_forbidden:
                    yield from (Notice(_NO_BYPASS), ModeChanged("ask"))
                yield from self._ready_if_opened(method)
                yield from self._bind()
            case "thread/start" | "thread/resume" | "thread/fork":
                self.thread.opened(result, forked=method == "thread/fork")
                yield from self._bind()
                self.open_error = ""
                yield from self._ready_if_opened("thread")
                yield from self._send_deferred()
            case "turn/start":
                self.thread.instructions = None
                yield from self.turns.accepted(about, result["turn"]["id"])
            case "thread/backgroundTerminals/list":
                yield from self.tasks.processes_found(about, result["data"], self.thread.id)

    def _failure(self, method: str, about: str, why: str) -> Output:
        match method:
            case "config/read" | "model/list":
                yield from self._ready_if_opened(method)
            case handshake.POLICY | "skills/list":
                yield from self._result(method, about, {})
            case "thread/resume" | "thread/fork" if any(phrase in why for phrase in _GONE):
                yield ContextLost(why)
            case "thread/start" | "thread/resume" | "thread/fork":
                self.open_error = f"Codex could not open the conversation: {why}"
                yield from self._ready_if_opened("thread")
                waiting, self.deferred = self.deferred, {}
                for prompt in waiting:
                    yield from self._refuse_unopened(prompt)
            case "turn/start" | "thread/compact/start":
                if self.turns.running:
                    yield Notice(f"Codex would not take a message: {escape(why)}")
                yield from self.turns.refused(about, why, _POLICY_ADVICE if _BANNED in why else "")
                if not self.turns.running:
                    yield from self._send_deferred()
            case "thread/backgroundTerminals/list" | "thread/backgroundTerminals/terminate":
                yield Notice(f"Codex would not end a command: {escape(why)}")

    def _bind(self) -> Output:
        """A process that may not bypass is replaced, and Codex saves no thread without a turn."""
        thread = self.thread
        if thread.id and handshake.POLICY not in thread.awaited and not thread.bypass_forbidden:
            yield Bound(thread.id, asked_for=thread.forked)

    def _ready_if_opened(self, answered: str) -> Output:
        self.thread.awaited.remove(answered)
        if not self.thread.awaited:
            yield self.thread.status()
            yield Ready(("compact", *self.thread.skills), tuple(self.thread.models))

    def _notification(self, method: str, params: Json) -> Output:
        item, thread = params.get("item") or {}, params.get("threadId") or ""
        if item.get("type") == "fileChange":
            if method == "item/started":
                self.asks.edit_began(item)
            else:
                self.asks.edits.pop(item["id"], None)
        match method:
            case "serverRequest/resolved":
                yield from self.asks.withdraw(params["requestId"])
            case "mcpServer/startupStatus/updated":
                yield self.thread.server_changed(params)
            case "account/rateLimits/updated":
                yield from limits.reported(params["rateLimits"])
            case "thread/tokenUsage/updated":
                current = params["turnId"] == self.turns.running or thread in self.tasks.agents
                self.turns.count_tokens(thread, params["tokenUsage"], current=current)
                # Codex counts a reply's tokens only once all of its tool calls have returned.
                if params["turnId"] == self.turns.running:
                    yield from self.tasks.calls_returned(self.thread.longest_poll)
                if thread == self.thread.id:
                    yield AgentStatus(
                        context_tokens=params["tokenUsage"]["last"]["totalTokens"],
                        context_window=params["tokenUsage"].get("modelContextWindow"),
                    )
            case _ if thread and thread == self.thread.id:
                yield from self._thread_notification(method, params)
            case _ if thread and self.thread.id:
                yield from self.tasks.sub_agent(thread, method, params)

    def _thread_notification(self, method: str, params: Json) -> Output:
        match method:
            case "turn/started":
                yield from self.turns.started(params["turn"]["id"])
                if self.interrupting:
                    self.interrupting = False
                    yield from self._interrupt()
            case "turn/completed":
                yield from self._turn_completed(params["turn"])
            case "item/started":
                yield from self._item_started(params["item"])
            case "item/completed":
                yield from self._item_completed(params["item"], params["turnId"])
            case "item/agentMessage/delta":
                yield TextDelta(params["delta"])
            case "item/commandExecution/outputDelta" if params["itemId"] in self.tasks.shells:
                yield TaskProgress(params["itemId"])
            case "item/commandExecution/outputDelta" if params["itemId"] in self.tasks.left_running:
                pass  # A server that logs away must not hide a stalled turn.
            case "error" if params["willRetry"]:
                yield self.turns.retrying(params["error"])
            case "turn/plan/updated":
                yield items.todos(params["plan"])
            case "hook/completed":
                yield from self.hooks.completed(params["run"])
            case "model/rerouted":
                yield Notice(f"Codex moved this turn to the model {code(params['toModel'])}.")
            case "thread/name/updated" if params.get("threadName"):
                yield Titled(params["threadName"])
            case _ if self.turns.running and params.get("turnId") == self.turns.running:
                yield Heartbeat()

    def _item_started(self, item: Json) -> Output:
        if item["type"] == "userMessage":
            yield from self.turns.join(item.get("clientId"))
        elif call := items.call(item, self.rules.workspace):
            if item["type"] == "commandExecution":
                self.tasks.commands[call.id] = call.summary
            yield call
        elif item["type"] == "reasoning":
            yield Thinking()
        elif item["type"] != "subAgentActivity":
            yield Heartbeat()

    def _item_completed(self, item: Json, turn: str) -> Output:
        match item["type"]:
            case "agentMessage" if item["text"].strip():
                self.turns.answer = item["text"]
                yield from self.hooks.carried_on()
                yield Said(item["text"])
            case "plan":
                self.plan = item["text"]
                yield from self.hooks.carried_on()
            case "contextCompaction" if self.compacting:
                self.turns.answer = "Compacted the conversation."
            case _ if items.call(item, self.rules.workspace):
                yield from self.tasks.command_ended(item["id"])
                if turn == self.turns.running:
                    yield items.ended(item)

    def _turn_completed(self, turn: Json) -> Output:
        status, plan, self.plan = turn["status"], self.plan, ""
        yield from self.turns.completed()
        yield from self.tasks.turn_ended(self.thread.id, interrupted=status == "interrupted")
        yield from self.asks.elicitations.end_turn()
        if status not in ("completed", "interrupted"):
            yield from self.hooks.carried_on()
        objection, self.hooks = self.hooks.objection, Hooks(failed=self.hooks.failed)
        if plan and (objection or status != "completed"):
            yield Said(plan)
        if objection:
            yield self.turns.end("failed", objection, explained=True)
        elif status == "interrupted":
            yield self.turns.end("interrupted")
        elif status != "completed":
            yield from self.turns.fail(turn.get("error"))
        elif plan:
            self.awaiting_plan = True
            yield Asked(_PLAN, "plan", "Go ahead with this plan?", plan, offers_edits=True)
        else:
            yield self.turns.end("done", self.turns.answer)
        yield from self._send_deferred()

    def _send_deferred(self) -> Output:
        deferred, self.deferred = self.deferred, {}
        self.compacting = self.interrupting = False
        for prompt, content in deferred.items():
            self.turns.sent[prompt] = None
            yield self.thread.send(prompt, content, self.rules.permissions)
