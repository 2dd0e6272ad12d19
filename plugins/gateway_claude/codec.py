"""Between Claude Code's lines and the gateway's events."""

from dataclasses import dataclass, field
from typing import Self, assert_never

from gateway.api import (
    Activity,
    AgentEvent,
    AgentRequest,
    AgentStatus,
    Answer,
    Bound,
    ContextLost,
    Heartbeat,
    Interrupt,
    JsonCodec,
    Launch,
    McpReply,
    McpRequest,
    ModeChanged,
    Notice,
    Prompt,
    Ready,
    Said,
    SetEffort,
    SetModel,
    SetPermissions,
    StopTask,
    TextDelta,
    Thinking,
    TurnExtended,
    Write,
    escape,
    jsonrpc,
    shorten,
    stored,
)
from gateway_claude import auto_mode, limits, tools, wire
from gateway_claude.asks import Asks
from gateway_claude.status import Status, broken_servers
from gateway_claude.tasks import SCHEDULERS, Tasks, progress_note
from gateway_claude.todos import Todos
from gateway_claude.turns import Turns, errors
from gateway_claude.wire import MODES, Json, Output

_PERMISSIONS = {mode: permissions for permissions, mode in MODES.items()}
_NO_BYPASS = (
    "⚠️ A policy in Claude Code's settings (`disableBypassPermissionsMode`) forbids `bypass`, "
    "so this session's permissions are `{}`."
)
#: A notification has no reply in MCP, but the control request that carries it needs one.
_MCP_ACK = jsonrpc.result(0, {})
#: Requests that a person made, and should hear about if they fail.
_REFUSABLE = {
    "apply_flag_settings": "change the effort",
    "interrupt": "stop the turn",
    "set_model": "change the model",
    "set_permission_mode": "change the permissions",
    "stop_task": "stop the task",
}


@stored(
    "workspace mode session_id branching ready requests_sent scheduling turns tasks asks"
    " auto_request todos status"
)
@dataclass
class ClaudeCodec(JsonCodec):
    workspace: str = ""
    mode: str = MODES["ask"]
    session_id: str | None = None
    #: The next change of `session_id` is one that the user asked for.
    branching: bool = False
    ready: bool = False
    requests_sent: int = 0
    #: Open calls of tools that change the wake-ups.
    scheduling: list[str] = field(default_factory=list)
    turns: Turns = field(default_factory=Turns)
    tasks: Tasks = field(default_factory=Tasks)
    asks: Asks = field(default_factory=Asks)
    #: The number of the latest request for a mode, if that mode is "auto".
    auto_request: int | None = None
    todos: Todos = field(default_factory=Todos)
    status: Status = field(default_factory=Status)

    def __post_init__(self) -> None:
        #: It was started early, and has had no prompt. As a mere hint, this is not stored.
        self._early = False

    @classmethod
    def for_launch(cls, launch: Launch) -> Self:
        codec = cls(
            workspace=str(launch.agent.workspace),
            mode=MODES[launch.agent.permissions],
            session_id=launch.resume_id,
            branching=launch.fork,
            turns=Turns(confined=bool(launch.agent.confine)),
            status=Status(model_variable=launch.env.get("ANTHROPIC_MODEL", "")),
        )
        codec._early = launch.early
        return codec

    # To the agent

    def start(self) -> list[Write]:
        return [self._initialize(), self._ask_settings()]

    def encode(self, request: AgentRequest) -> list[AgentEvent | Write]:
        match request:
            case Prompt():
                self._early = False
                self.turns.queued.append(request.id)
                return [wire.user_message(request)]
            case Interrupt():
                return [self._request("interrupt", cancel_queued=True)]
            case Answer():
                return list(self.asks.answer(request))
            case McpReply():
                return [wire.response(request.id, mcp_response=request.message or _MCP_ACK)]
            case StopTask() if request.id in self.tasks.wakeups:
                return [Notice("Only the agent can cancel its own wake-up. Ask it to.")]
            case StopTask():
                return [self._request("stop_task", task_id=request.id)]
            case SetModel():
                return self._change("set_model", model=request.model or "default")
            case SetEffort():
                return self._change("apply_flag_settings", settings={"effortLevel": request.effort})
            case SetPermissions():
                line = self._request("set_permission_mode", mode=MODES[request.permissions])
                self.auto_request = self.requests_sent if request.permissions == "auto" else None
                return [line]
            case _:
                assert_never(request)

    def _initialize(self) -> Write:
        """The handshake. It may be repeated, which is the only way to list the wake-ups."""
        # Without this option, an interrupt kills every background agent and workflow.
        return self._request("initialize", perTaskStopAffordance=True)

    def _change(self, subtype: str, **arguments: object) -> list[AgentEvent | Write]:
        """Once every such change is answered, the settings tell which effort the model gets."""
        self.status.unconfirmed += 1
        self.status.settings_request = 0
        return [self._request(subtype, **arguments)]

    def _ask_settings(self) -> Write:
        request = self._request("get_settings")
        self.status.settings_request = self.requests_sent
        return request

    def _ask_context(self) -> Write:
        """In more detail, Claude Code would have the API count the tokens."""
        self.status.window_asked = True
        return self._request("get_context_usage", detail="summary")

    def _request(self, subtype: str, **arguments: object) -> Write:
        """A control request, with an id that says what the response is about."""
        self.requests_sent += 1
        return wire.request(f"{subtype}:{self.requests_sent}", subtype, **arguments)

    # From the agent

    def receive(self, message: Json) -> Output:
        match message["type"]:
            case "stream_event":
                yield from self._stream_event(message)
            case "assistant" | "user":
                yield from self._chat_message(message)
            case "system":
                yield from self._system(message)
            case "command_lifecycle":
                yield from self.turns.lifecycle(message["command_uuid"], message["state"])
            case "result":
                yield from self._result(message)
            case "tool_progress" if not message.get("heartbeat"):  # Else only a keep-alive.
                yield from self._progress(message.get("agent_id") or message.get("task_id"))
            case "rate_limit_event":
                yield from limits.warnings(message["rate_limit_info"])
                yield from limits.status(message["rate_limit_info"])
            case "conversation_reset":
                self.branching = True
                yield AgentStatus(context_tokens=0)
            case "control_request":
                yield from self._control_request(message["request_id"], message["request"])
            case "control_response":
                yield from self._control_response(message["response"])
            case "control_cancel_request":
                yield from self.asks.withdraw(message["request_id"])

    def _stream_event(self, line: Json) -> Output:
        event = line["event"]
        # Thinking may stream no words at all, so its start is the only sign of it.
        thinks = (event.get("content_block") or {}).get("type") in ("thinking", "redacted_thinking")
        if thinks and self.turns.running and not line.get("parent_tool_use_id"):
            yield Thinking()
        if event["type"] == "content_block_delta" and self.turns.running:
            delta = event["delta"]
            own = not line.get("parent_tool_use_id")
            if own and delta["type"] == "text_delta":
                yield TextDelta(delta["text"])
            elif own or self.tasks.dispatching:
                yield Heartbeat()

    def _chat_message(self, line: Json) -> Output:
        blocks = wire.blocks(line)
        if call := line.get("parent_tool_use_id"):
            yield from self.tasks.progress(line.get("agent_id") or call, "", call)
        elif line.get("is_api_error_message"):
            self.turns.api_error(line)
        elif (line.get("hook_feedback") or {}).get("event") == "Stop":
            yield TurnExtended()
        elif "local_command_source" in line:
            self.turns.printed = shorten("\n".join(block["text"] for block in blocks), 1000)
        elif self.turns.running:
            for block in blocks:
                yield from self._main_block(block, line)
        for block in blocks:
            yield from self._watch_call(block)
        if not call:
            yield from self.status.replied(line["message"])

    def _main_block(self, block: Json, line: Json) -> Output:
        match block["type"]:
            case "text" if line["type"] == "assistant" and block["text"].strip():
                yield Said(block["text"])
            case "tool_use":
                yield from self.tasks.main_call_began(tools.started(block, self.workspace))
            case "tool_result":
                result = line.get("tool_use_result")
                yield from self.tasks.main_call_ended(tools.ended(block, result), result)
                yield from self.todos.call_ended(result)

    def _watch_call(self, block: Json) -> Output:
        """Follow the calls, a sub-agent's too, that start work which task events misreport."""
        if block["type"] == "tool_use":
            if block["name"] in SCHEDULERS:
                self.scheduling.append(block["id"])
            self.tasks.call_began(block)
        elif block["type"] == "tool_result":
            self.tasks.call_ended(call_id := block["tool_use_id"])
            if call_id in self.scheduling:
                self.scheduling.remove(call_id)
                yield self._initialize()

    def _system(self, line: Json) -> Output:
        self.tasks.agent_time = line.get("written_at", self.tasks.agent_time)
        match line["subtype"]:
            case "init":  # This line opens every turn.
                yield from self._bind(line["session_id"])
                yield from self._check_mode(line.get("permissionMode"))
                yield from self.turns.begin(line.get("user_message_uuids") or ())
                if not self.status.window_asked:  # Any earlier, this would delay the first prompt.
                    yield self._ask_context()
                if self.status.servers_changed(line.get("mcp_servers") or []):
                    yield self._request("mcp_status")  # Only this gives the reasons.
            case "session_state_changed":
                busy = line["state"] != "idle"
                if not busy:
                    yield from self.turns.idle()
                yield Activity(busy)
            case "status" if mode := line.get("permissionMode"):
                if self.mode == MODES["auto"] and mode != MODES["plan"]:
                    yield from self._check_mode(mode)
                changed, self.mode = mode != self.mode, mode
                if changed and mode in _PERMISSIONS:
                    yield ModeChanged(_PERMISSIONS[mode])
            case "permission_denied":
                yield from auto_mode.refusals(line)
            case "compact_boundary":
                self.turns.compacted = self.turns.running
                self.status.tokens_known = False
                yield self._ask_context()
                yield from self._progress(None)
            case "status":
                yield from self._progress(None)
            case "hook_response":
                yield from self.turns.hooks.responded(line)
            case "informational":
                yield from self.turns.hooks.informed(line)
            case "api_retry":
                yield from self.turns.retry(line)
            case "background_tasks_changed":
                yield from self.tasks.changed(line)
            case "task_started":
                self.tasks.started(line)
            case "task_progress":
                yield from self._progress(line["task_id"], progress_note(line))
            case "task_notification":
                self.tasks.ended(line)

    def _check_mode(self, actual: str | None) -> Output:
        """Where it may not have `bypass` or `auto`, Claude Code takes another without a word."""
        wanted = _PERMISSIONS.get(self.mode)
        if actual and actual != self.mode and wanted in ("bypass", "auto"):
            self.mode, permissions = actual, _PERMISSIONS.get(actual, "ask")
            bypass = wanted == "bypass"
            yield Notice(_NO_BYPASS.format(permissions)) if bypass else auto_mode.lost(permissions)
            yield ModeChanged(permissions)

    def _bind(self, session_id: str) -> Output:
        if session_id != self.session_id:
            asked_for, self.branching, self.session_id = self.branching, False, session_id
            yield Bound(session_id, asked_for)

    def _progress(self, worker: str | None, note: str = "") -> Output:
        if worker:
            yield from self.tasks.progress(worker, note, None)
        elif self.turns.running:
            yield Heartbeat()

    def _result(self, line: Json) -> Output:
        if line.get("startup_failure_reason") == "resume_target_not_found":
            yield ContextLost(errors(line))
        elif line.get("startup_failure_reason"):
            yield Notice(f"Claude Code could not start: {escape(errors(line))}")
        elif "is_error" in line:
            yield from self.status.turn_ending(line)
            yield from self.turns.result(line)
            if line.get("local_command") in ("model", "effort") and not self.status.unconfirmed:
                yield self._ask_settings()
            if not self.turns.running:
                self.tasks.dispatching.clear()
                yield from self.asks.end_turn()
            if self.tasks.wakeups:  # A wake-up may have begun this turn.
                yield self._initialize()

    def _control_request(self, request_id: str, request: Json) -> Output:
        try:
            if request["subtype"] == "can_use_tool":
                planning = self.mode == MODES["plan"]
                asks = self.asks.ask(
                    request_id, request, workspace=self.workspace, planning=planning
                )
                yield from self.tasks.name_asker(asks, request.get("agent_id"))
            elif request["subtype"] == "elicitation":
                asks = self.asks.elicit(request_id, request)
                yield from self.tasks.name_asker(asks, request.get("agent_id"))
            elif request["subtype"] == "mcp_message":
                message = request["message"]
                meta = (message.get("params") or {}).get("_meta") or {}
                yield McpRequest(request_id, message, meta.get("claudecode/toolUseId"))
            else:
                yield wire.refusal(request_id, "The gateway does not support this request.")
        except self.MALFORMED:  # An unanswered request would block the agent for good.
            yield wire.refusal(request_id, "The gateway could not read this request.")

    def _control_response(self, response: Json) -> Output:
        subtype, _, number = response["request_id"].partition(":")
        body = response.get("response") or {}
        if subtype in ("set_model", "apply_flag_settings"):
            self.status.unconfirmed = max(self.status.unconfirmed - 1, 0)
            if not self.status.unconfirmed:
                yield self._ask_settings()
        if response["subtype"] == "error":
            action = _REFUSABLE.get(subtype) if self.ready or subtype == "get_settings" else "start"
            if action:
                yield Notice(f"Claude Code would not {action}: {escape(response['error'])}")
            if number == str(self.auto_request):
                yield ModeChanged(_PERMISSIONS.get(self.mode, "ask"))
        elif subtype == "set_permission_mode":
            self.mode = body["mode"]  # The status line that echoes the mode is then no change.
        elif subtype == "get_settings" and int(number) == self.status.settings_request:
            yield self.status.settings_read(body)
            if self._early:  # Measuring takes Claude Code a while, which the first turn is spared.
                yield self._ask_context()
        elif subtype == "get_context_usage":
            yield self.status.measured(body)
        elif subtype == "mcp_status":
            yield AgentStatus(broken_servers=broken_servers(body["mcpServers"]))
        elif subtype == "initialize":
            if not self.ready:
                commands = tuple(command["name"] for command in body.get("commands", ()))
                models = tuple(model["value"] for model in body.get("models", ()))
                self.ready = True
                yield from self._check_mode(body.get("current_permission_mode"))
                yield self.status.initialized(body)
                yield Ready(commands, models)
            yield from self.tasks.scheduled(body["work_in_flight"]["session_cron_list"])
