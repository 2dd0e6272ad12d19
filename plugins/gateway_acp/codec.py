"""Between an ACP agent's lines and the gateway's events."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self, assert_never

from gateway.api import (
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
    ModeChanged,
    Notice,
    PermissionRules,
    Prompt,
    Ready,
    SetEffort,
    SetModel,
    SetPermissions,
    SignedOut,
    StopTask,
    Thinking,
    Titled,
    TurnStarted,
    Write,
    code,
    escape,
    jsonrpc,
    stored,
)
from gateway_acp import calls, controls, handshake, presets, wire
from gateway_acp.asks import Asks
from gateway_acp.calls import Calls
from gateway_acp.controls import Controls
from gateway_acp.handshake import Capabilities, Handshake
from gateway_acp.login import Login
from gateway_acp.settings import AcpSettings, ignored_rules
from gateway_acp.turns import Turns
from gateway_acp.wire import Json, Output

#: Gemini CLI reports a change of mode as if the model had said this.
_MODE_REPORT = re.compile(r"\[MODE_UPDATE\] (\w+)")
#: Updates that may come at any time, and so are no sign that the turn is alive.
_ABOUT_THE_SESSION = ("usage_update", "session_info_update", "config_option_update", "notice")
_RETRY_ADVICE = "Once that is put right, send your message again."
_RESTART_ADVICE = "Once that is put right, /new starts the agent again."


@stored(
    "controls rules turns calls asks session model sign_in login",
    handshake="opening",
    open_error="broken",
)
@dataclass
class AcpCodec(JsonCodec):
    handshake: Handshake = field(default_factory=Handshake)
    controls: Controls = field(default_factory=Controls)
    rules: PermissionRules = field(default_factory=PermissionRules)
    turns: Turns = field(default_factory=Turns)
    calls: Calls = field(default_factory=Calls)
    asks: Asks = field(default_factory=Asks)
    session: str = ""
    model: str | None = None
    sign_in: str = "Sign in to the agent."
    #: Why this process has no conversation.
    open_error: str = ""
    login: Login = field(default_factory=Login)

    def __post_init__(self) -> None:
        self._start_output: Sequence[AgentEvent | Write] = ()
        #: The latest request of the handshake. It holds the tools' token, so no snapshot has it.
        self._open_request: Write | None = None
        #: The prompt under way, to repeat after signing in. With its images it is too big to store.
        self._prompt_request: Write | None = None

    @classmethod
    def for_launch(cls, launch: Launch) -> Self:
        agent, rules = launch.agent, PermissionRules.for_launch(launch)
        codec = cls(
            Handshake(
                rules.workspace, launch.resume_id, launch.fork, launch.tools_url, agent.instructions
            ),
            rules=rules,
            turns=Turns(cost_before=None if launch.resume_id else 0.0),
            model=agent.model,
        )
        if isinstance(agent, AcpSettings):
            codec.login.configured = agent.auth_method
        codec.sign_in = presets.sign_in(launch)
        if preset := presets.preset_of(launch):
            codec.handshake.unlisted_commands = list(preset.unlisted_commands)
            codec.handshake.builtin_commands = list(preset.builtin_commands)
            codec.asks.titles_are_commands = preset.titles_are_commands
            codec.asks.folders_are_named = preset.names_folders(launch)
        if isinstance(agent, AcpSettings) and agent.login_command:
            codec.sign_in = "An admin can sign it in with /login, in a private chat."
        codec._open_request = handshake.initialize(launch.tools_token or "")
        codec._start_output = [codec._open_request]
        if not launch.resume_id and (ignored := ignored_rules(launch)):
            names = ", ".join(map(code, ignored))
            notice = Notice(f"These allowed tools mean nothing to this agent: {names}.")
            codec._start_output = [notice, codec._open_request]
        return codec

    # To the agent

    def start(self) -> Sequence[AgentEvent | Write]:
        return self._start_output

    def encode(self, request: AgentRequest) -> Output:
        match request:
            case Prompt():
                yield from self._prompt(request)
            case Interrupt() if self.turns.unsent:
                yield from self.turns.end("interrupted")
            case Interrupt():
                self.turns.cancelled = bool(self.turns.prompt)
                yield jsonrpc.notify("session/cancel", sessionId=self.session)
                yield from self.asks.withdraw_all()
            case Answer():
                yield from self.asks.answer(request, self.rules)
            case SetModel():
                self.model = request.model
                if self.session:
                    yield from self.controls.choose_model(self.session, self.model)
                    yield from self.controls.settle(self.session)
            case SetEffort():
                self.controls.effort, self.controls.effort_due = request.effort, True
                if self.session:
                    yield from self.controls.settle(self.session)
            case SetPermissions():
                self.rules.permissions = request.permissions
                if self.session:
                    yield from self._choose_mode()
            case StopTask() | McpReply():  # No task is reported, and tools go over HTTP.
                pass
            case _:
                assert_never(request)

    def _prompt(self, prompt: Prompt) -> Output:
        self.turns.prompt = prompt.id
        self.login.next_message()
        yield TurnStarted((prompt.id,))
        name = prompt.text.split()[0].removeprefix("/") if prompt.command else None
        unknown = name is not None and not self.handshake.may_have_command(name)
        if unknown and name != "compact" and prompt.text.split()[1:]:  # It begins a sentence.
            prompt, unknown = replace(prompt, command=False), False
        if self.open_error and self._open_request:
            self.open_error = ""
            yield self._open_request
        if self.open_error:
            yield from self._fail_unopened()
        elif unknown:
            yield from self.turns.end(
                "failed", f"This agent has no command /{name}.", explained=True
            )
        else:
            if prompt.images and not self.handshake.images:
                yield Notice("This agent takes no images, so it gets only the file's path.")
            self.turns.unsent = self.handshake.content(prompt)
            self.turns.compacting = name == "compact" and name in self._ready().commands
            yield from self._send_when_ready()

    def _send_when_ready(self) -> Output:
        if (content := self.turns.unsent) and self.session and not self.controls.unconfirmed:
            self.turns.unsent, prompt = None, self.turns.prompt or ""
            self._prompt_request = jsonrpc.request(
                "session/prompt", prompt, sessionId=self.session, prompt=content
            )
            yield self._prompt_request

    def _choose_mode(self) -> Output:
        return self.controls.choose_mode(self.session, planning=self.rules.permissions == "plan")

    # From the agent

    def receive(self, message: Json) -> Output:
        match message:
            case {"method": "session/update", "params": params}:
                # Until the conversation is open, its id may not be known.
                if self.session in ("", params["sessionId"]):
                    yield from self._update(params["update"])
            case {"method": "$/cancel_request", "params": params}:
                yield from self.asks.withdraw(params["requestId"])
            case {"method": "session/request_permission", "id": request_id}:
                try:
                    yield from self._permission(request_id, message["params"])
                except self.MALFORMED:  # An unanswered request would block the agent for good.
                    yield jsonrpc.refuse(request_id, jsonrpc.INVALID_PARAMS, "Invalid params")
            case {"method": "elicitation/create", "id": request_id, "params": dict(params)}:
                yield from self._elicitation(request_id, params)
            case {"method": _, "id": request_id}:
                yield jsonrpc.refuse(request_id, jsonrpc.METHOD_NOT_FOUND, "Method not found")
            case {"id": _}:
                method, about = jsonrpc.subject(message)
                result, error = message.get("result") or {}, message.get("error")
                yield from self._response(method, about, result, error)

    def _permission(self, request_id: int | str, params: Json) -> Output:
        if self.turns.cancelled:
            yield jsonrpc.respond(request_id, {"outcome": {"outcome": "cancelled"}})
        else:
            yield from self.turns.end_message()
            known = self.calls.open.get(params["toolCall"]["toolCallId"])
            yield from self.asks.ask(request_id, params, known, self.rules)

    def _elicitation(self, request_id: int | str, params: Json) -> Output:
        if self.turns.cancelled:
            yield jsonrpc.respond(request_id, {"action": "cancel"})
        else:
            yield from self.turns.end_message()
            yield from self.asks.elicitations.ask(request_id, "The agent", params)

    def _response(self, method: str, about: str, result: Json, error: Json | None) -> Output:
        if method == "session/prompt" and about == self.turns.prompt:
            yield from self._prompt_answered(about, result, error)
        elif method == "authenticate":
            yield from self._authenticated(about, error)
        elif method in controls.METHODS:
            yield from self.controls.answered(about, error)
            with suppress(*self.MALFORMED):  # A prompt may be waiting for this answer.
                self.controls.read_efforts(result)
            yield from self.controls.settle(self.session)
            yield from self._send_when_ready()
        elif method == "initialize" or method in handshake.METHODS:
            try:
                yield from self._handshake_step(method, about, result, error)
            except self.MALFORMED:
                yield from self._give_up(f"It does not speak ACP version {wire.VERSION}.")

    def _prompt_answered(self, prompt: str, result: Json, error: Json | None) -> Output:
        self.calls.open = {}
        yield from self.asks.withdraw_all()
        if wire.wants_login(error) and (attempt := self.login.attempt(prompt)):
            yield attempt
            return
        self._prompt_request = None
        if wire.wants_login(error):
            yield SignedOut()
        if error:
            yield from self.turns.end(
                "failed", self._explain(error), explained=wire.wants_login(error)
            )
        else:
            self.handshake.prompt_answered()
            yield from self.turns.finish(result)

    def _authenticated(self, about: str, error: Json | None) -> Output:
        """`about` is the tools' token during the handshake, and after it the prompt's id."""
        why = self._explain(error | {"code": wire.AUTH_REQUIRED}) if error else ""
        if error:
            yield SignedOut()
        if not self.session:
            yield from self._give_up(why) if error else [self.handshake.request(about)]
        elif self.turns.cancelled:
            yield from self.turns.end("interrupted")
        elif self._prompt_request and not error:
            yield self._prompt_request
        else:
            why = why or "The agent had to sign in again. Send your message once more."
            yield from self.turns.end("failed", why, explained=True)

    def _handshake_step(self, method: str, token: str, result: Json, error: Json | None) -> Output:
        resuming = method not in ("initialize", "session/new")
        if wire.wants_login(error) and (attempt := self.login.attempt(token)):
            yield attempt
        elif error and resuming and not wire.wants_login(error):
            yield ContextLost(wire.explain(error))
        elif error:
            if wire.wants_login(error):
                yield SignedOut()
            yield from self._give_up(self._explain(error))
        elif method == "initialize":
            self.login.read_offer(result)
            for output in self.handshake.open(Capabilities.of(result), token):
                if isinstance(output, Write):
                    self._open_request = output
                yield output
        else:
            self.controls.read_offer(result)
            forked = method == "session/fork"
            kept = self.handshake.resume_id if resuming and not forked else None
            self.session = kept or result["sessionId"]
            yield Bound(self.session, asked_for=forked)
            if not resuming:
                yield AgentStatus(default_model=self.controls.status().model)
            yield from self.controls.choose_model(self.session, self.model)
            yield from self._choose_mode()
            yield from self.controls.settle(self.session)
            if self.controls.unconfirmed:  # The model is about to change, and its efforts with it.
                yield AgentStatus(efforts=self.controls.status().efforts)
            yield self._ready()
            yield from self._send_when_ready()

    def _give_up(self, why: str) -> Output:
        self.open_error = f"The agent could not open a conversation. {why}"
        yield from (AgentStatus(efforts=()), Ready())
        if self.turns.prompt:
            yield from self._fail_unopened()

    def _fail_unopened(self) -> Output:
        advice = _RETRY_ADVICE if self._open_request else _RESTART_ADVICE
        return self.turns.end("failed", f"{self.open_error}\n\n{advice}", explained=True)

    def _explain(self, error: Json) -> str:
        if not wire.wants_login(error):
            return wire.explain(error)
        return f"{wire.explain(error).rstrip('.')}. {self.sign_in} {self.login.advice()}".strip()

    def _ready(self) -> Ready:
        commands = (*(self.handshake.commands or ()), *self.handshake.unlisted_commands)
        return Ready(commands, self.controls.models)

    def _update(self, update: Json) -> Output:
        match update["sessionUpdate"]:
            case "available_commands_update":
                yield AgentStatus(skills=self.handshake.read_commands(update["availableCommands"]))
                if self.session:
                    yield self._ready()
            case "usage_update":
                if (cost := update.get("cost")) and cost["currency"] == "USD":
                    self.turns.cost = float(cost["amount"])
                    if not self.turns.prompt and self.turns.cost_before is None:
                        self.turns.cost_before = self.turns.cost
                used, size = int(update["used"]), int(update["size"])
                yield AgentStatus(context_tokens=used, context_window=size)
            case _ if not self.session:  # The history that `session/load` replays.
                pass
            case "session_info_update" if update.get("title"):
                yield Titled(str(update["title"]))
            case "current_mode_update":
                self.controls.mode_changed(update["currentModeId"])
                yield from self._follow_mode()
            case "config_option_update" if not self.controls.unconfirmed:
                self.controls.read_offer(update)
                yield self.controls.status()
                yield from self._follow_mode()
            case "notice" if update["severity"] != "info":
                yield Notice(escape(f"{update['title']} {update.get('description') or ''}".strip()))
            case _ if self.turns.prompt and not self.turns.unsent:
                yield from self._progress(update)

    def _progress(self, update: Json) -> Output:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                if report := _MODE_REPORT.fullmatch(text):
                    self.controls.mode_changed(report[1])
                    yield from self._follow_mode()
                else:
                    yield from self.turns.stream(text, update.get("messageId"))
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": kind}}:
                yield from self.turns.stream(f" [{kind} not shown] ", update.get("messageId"))
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                if update["toolCallId"] not in self.calls.open:
                    yield from self.turns.end_message()
                yield Heartbeat()
                yield from self.calls.update(update, self.rules.workspace)
                match update:  # opencode sends no plan, and has its list in the result of a call.
                    case {"rawOutput": {"metadata": {"todos": list(entries)}}}:
                        yield calls.todos(entries)
            case {"sessionUpdate": "plan", "entries": entries}:
                yield calls.todos(entries)
            case {"sessionUpdate": "agent_thought_chunk"}:
                yield Thinking()
            case {"sessionUpdate": kind} if kind not in _ABOUT_THE_SESSION:
                yield Heartbeat()

    def _follow_mode(self) -> Output:
        """The agent may enter plan mode by itself. Only a person can loosen the permissions."""
        if self.controls.unconfirmed:
            return
        if self.controls.planning and self.rules.permissions in ("ask", "accept-edits"):
            self.rules.permissions = "plan"
            yield ModeChanged("plan")
        elif self.rules.permissions not in ("plan", "bypass"):
            yield from self._choose_mode()
