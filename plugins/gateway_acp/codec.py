"""Between an ACP agent's lines and the gateway's events."""

import json
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Self, TypeVar, assert_never

from gateway.api import (
    AgentEvent,
    AgentRequest,
    Answer,
    Bound,
    ContextLost,
    Heartbeat,
    Interrupt,
    Launch,
    McpReply,
    ModeChanged,
    Notice,
    Prompt,
    Ready,
    SetModel,
    SetPermissions,
    StopTask,
    Titled,
    TurnStarted,
    Write,
    code,
    escape,
)
from gateway_acp import controls, opening, presets, wire
from gateway_acp.asks import Asks
from gateway_acp.calls import Calls
from gateway_acp.controls import Controls
from gateway_acp.opening import Abilities, Opening
from gateway_acp.rules import Rules, without_effect
from gateway_acp.turns import Turns
from gateway_acp.wire import Json, Output

log = logging.getLogger(__name__)

T = TypeVar("T", "AcpCodec", Opening, Controls, Rules, Turns, Calls, Asks)

#: Gemini CLI reports a change of mode as if the model had said this.
_MODE_REPORT = re.compile(r"\[MODE_UPDATE\] (\w+)")
_AGAIN = "Once that is put right, send your message again."
_AFRESH = "Once that is put right, /new starts the agent again."


@dataclass
class AcpCodec:
    """The fields are the snapshot. Each has a default, so that older snapshots still load."""

    opening: Opening = field(default_factory=Opening)
    controls: Controls = field(default_factory=Controls)
    rules: Rules = field(default_factory=Rules)
    turns: Turns = field(default_factory=Turns)
    calls: Calls = field(default_factory=Calls)
    asks: Asks = field(default_factory=Asks)
    session: str = ""
    model: str | None = None
    sign_in: str = "Sign in to the agent as the user that runs the gateway."
    #: Why this process has no conversation.
    broken: str = ""

    def __post_init__(self) -> None:
        self._first: Sequence[AgentEvent | Write] = ()
        #: The latest request of the handshake. It holds the tools' token, so no snapshot has it.
        self._attempt: Write | None = None

    @classmethod
    def for_launch(cls, launch: Launch) -> Self:
        agent, workspace = launch.agent, os.path.normpath(launch.agent.workspace)
        codec = cls(
            Opening(workspace, launch.resume_id, launch.fork, launch.tools_url, agent.instructions),
            rules=Rules(
                agent.permissions,
                list(agent.allowed_tools),
                workspace,
                list(map(str, launch.protected)),
                list(map(str, launch.readable)),
            ),
            turns=Turns(cost_before=None if launch.resume_id else 0.0),
            model=agent.model,
        )
        if preset := presets.preset_of(launch):
            codec.sign_in, codec.opening.unlisted = preset.sign_in, list(preset.unlisted)
            codec.asks.titles_are_commands = preset.titles_are_commands
        codec._attempt = opening.initialize(launch.tools_token or "")
        codec._first = [codec._attempt]
        if not launch.resume_id and (idle := without_effect(agent.allowed_tools)):
            text = f"These allowed tools mean nothing to this agent: {', '.join(map(code, idle))}."
            codec._first = [Notice(text), *codec._first]
        return codec

    @staticmethod
    def restore(snapshot: Json) -> "AcpCodec":
        parts = {
            "opening": _load(Opening, snapshot.get("opening", {})),
            "controls": _load(Controls, snapshot.get("controls", {})),
            "rules": _load(Rules, snapshot.get("rules", {})),
            "turns": _load(Turns, snapshot.get("turns", {})),
            "calls": _load(Calls, snapshot.get("calls", {})),
            "asks": _load(Asks, snapshot.get("asks", {})),
        }
        return _load(AcpCodec, snapshot | parts)

    def snapshot(self) -> Json:
        return asdict(self)

    # To the agent

    def start(self) -> Sequence[AgentEvent | Write]:
        return self._first

    def encode(self, request: AgentRequest) -> Output:
        match request:
            case Prompt():
                yield from self._prompt(request)
            case Interrupt() if self.turns.unsent:
                yield from self.turns.end("interrupted")
            case Interrupt():
                self.turns.cancelled = bool(self.turns.prompt)
                yield wire.notification("session/cancel", sessionId=self.session)
                yield from self.asks.withdraw_all()
            case Answer():
                yield from self.asks.answer(request, self.rules)
            case SetModel():
                self.model = request.model
                if self.session:
                    yield from self.controls.choose_model(self.session, self.model)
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
        yield TurnStarted((prompt.id,))
        name = prompt.text.split()[0].removeprefix("/") if prompt.command else None
        if self.broken and self._attempt:
            self.broken = ""
            yield self._attempt
        if self.broken:
            yield from self._fail_unopened()
        elif name is not None and not self.opening.takes(name):
            yield from self.turns.end("failed", f"This agent has no command /{name}.")
        else:
            if prompt.images and not self.opening.images:
                yield Notice("This agent takes no images, so it gets only the file's path.")
            self.turns.unsent = self.opening.content(prompt)
            self.turns.compacting = name == "compact" and name in self._ready().commands
            yield from self._send_when_set()

    def _send_when_set(self) -> Output:
        if (content := self.turns.unsent) and self.session and not self.controls.unconfirmed:
            self.turns.unsent, prompt = None, self.turns.prompt or ""
            yield wire.request("session/prompt", prompt, sessionId=self.session, prompt=content)

    def _choose_mode(self) -> Output:
        return self.controls.choose_mode(self.session, planning=self.rules.permissions == "plan")

    # From the agent

    def decode(self, line: bytes) -> list[AgentEvent | Write]:
        output: list[AgentEvent | Write] = []
        try:
            # If this fails midway, the events so far stay: the state already reflects them.
            output += self._route(json.loads(line))
        except wire.MALFORMED as error:
            log.debug("Skipped a line from an ACP agent: %s", type(error).__name__)
        return output

    def _route(self, message: Json) -> Output:
        match message:
            case {"method": "session/update", "params": params}:
                # Until the conversation is open, its id may not be known.
                if self.session in ("", params["sessionId"]):
                    yield from self._update(params["update"])
                elif self.turns.prompt:
                    yield Heartbeat()
            case {"method": "$/cancel_request", "params": params}:
                yield from self.asks.withdraw(params["requestId"])
            case {"method": "session/request_permission", "id": request_id}:
                try:
                    yield from self._permission(request_id, message["params"])
                except wire.MALFORMED:  # Left unanswered, it would block the agent for good.
                    yield wire.refusal(request_id, wire.INVALID_PARAMS, "Invalid params")
            case {"method": _, "id": request_id}:
                yield wire.refusal(request_id, wire.METHOD_NOT_FOUND, "Method not found")
            case {"id": _}:
                method, about = wire.subject(message)
                result, error = message.get("result") or {}, message.get("error")
                yield from self._response(method, about, result, error)

    def _permission(self, request_id: object, params: Json) -> Output:
        if self.turns.cancelled:
            yield wire.response(request_id, outcome={"outcome": "cancelled"})
        else:
            yield from self.turns.pause()
            kind = self.calls.kind(params["toolCall"]["toolCallId"])
            yield from self.asks.ask(request_id, params, kind, self.rules)

    def _response(self, method: str, about: str, result: Json, error: Json | None) -> Output:
        if method == "session/prompt" and about == self.turns.prompt:
            self.calls.open = {}
            yield from self.asks.withdraw_all()
            if error:
                yield from self.turns.end("failed", self._explain(error))
            else:
                self.opening.heard()
                yield from self.turns.finish(result)
        elif method in controls.METHODS:
            yield from self.controls.answered(about, error)
            yield from self._send_when_set()
        elif method == "initialize" or method in opening.METHODS:
            try:
                yield from self._opening_step(method, about, result, error)
            except wire.MALFORMED:
                yield from self._give_up(f"It does not speak ACP version {wire.VERSION}.")

    def _opening_step(self, method: str, token: str, result: Json, error: Json | None) -> Output:
        resuming = method not in ("initialize", "session/new")
        if error and resuming and error.get("code") != wire.AUTH_REQUIRED:
            yield ContextLost(wire.explain(error))
        elif error:
            yield from self._give_up(self._explain(error))
        elif method == "initialize":
            for output in self.opening.open(Abilities.of(result), token):
                if isinstance(output, Write):
                    self._attempt = output
                yield output
        else:
            self.controls.learn(result)
            forked = method == "session/fork"
            kept = self.opening.resume_id if resuming and not forked else None
            self.session = kept or result["sessionId"]
            yield Bound(self.session, asked_for=forked)
            yield from self.controls.choose_model(self.session, self.model)
            yield from self._choose_mode()
            yield self._ready()
            yield from self._send_when_set()

    def _give_up(self, why: str) -> Output:
        self.broken = f"The agent could not open a conversation. {why}"
        yield Ready()
        if self.turns.prompt:
            yield from self._fail_unopened()

    def _fail_unopened(self) -> Output:
        return self.turns.end("failed", f"{self.broken}\n\n{_AGAIN if self._attempt else _AFRESH}")

    def _explain(self, error: Json) -> str:
        advice = f" {self.sign_in}" if error.get("code") == wire.AUTH_REQUIRED else ""
        return wire.explain(error) + advice

    def _ready(self) -> Ready:
        commands = (*(self.opening.commands or ()), *self.opening.unlisted)
        return Ready(commands, self.controls.models)

    def _update(self, update: Json) -> Output:
        match update["sessionUpdate"]:
            case "available_commands_update":
                self.opening.commands = [command["name"] for command in update["availableCommands"]]
                if self.session:
                    yield self._ready()
            case "usage_update" if (cost := update.get("cost")) and cost["currency"] == "USD":
                self.turns.cost = float(cost["amount"])
                if not self.turns.prompt and self.turns.cost_before is None:
                    self.turns.cost_before = self.turns.cost
            case _ if not self.session:  # The history that `session/load` replays.
                pass
            case "session_info_update" if update.get("title"):
                yield Titled(str(update["title"]))
            case "current_mode_update":
                self.controls.mode_is(update["currentModeId"])
                yield from self._follow_mode()
            case "config_option_update" if not self.controls.unconfirmed:
                self.controls.learn(update)
                yield from self._follow_mode()
            case "notice" if update["severity"] != "info":
                yield Notice(escape(f"{update['title']} {update.get('description') or ''}".strip()))
            case _ if self.turns.prompt and not self.turns.unsent:
                yield from self._progress(update)

    def _progress(self, update: Json) -> Output:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                if report := _MODE_REPORT.fullmatch(text):
                    self.controls.mode_is(report[1])
                    yield from self._follow_mode()
                else:
                    yield from self.turns.stream(text, update.get("messageId"))
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": kind}}:
                yield from self.turns.stream(f" [{kind} not shown] ", update.get("messageId"))
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                if update["toolCallId"] not in self.calls.open:
                    yield from self.turns.pause()
                yield Heartbeat()
                yield from self.calls.update(update, self.rules.workspace)
            case _:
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


def _load(kind: type[T], saved: Json) -> T:
    return kind(**{known.name: saved[known.name] for known in fields(kind) if known.name in saved})
