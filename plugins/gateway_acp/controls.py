"""The conversation's model, effort and mode. Agents offer them in two ways, or not at all."""

from dataclasses import dataclass, field

from gateway.api import AgentStatus, CodecState, Notice, code, escape, jsonrpc, stored
from gateway_acp import wire
from gateway_acp.wire import Json, Output

METHODS = ("session/set_config_option", "session/set_mode", "session/set_model")
PLAN = "plan"
_DEFAULT = "default"
_ASKING_MODES = ("default", "build")
#: In these modes an agent would not ask, and so the gateway's permissions would count for nothing.
_PERMISSIVE_MODES = ("acceptEdits", "auto", "autoEdit", "bypassPermissions", "full-access", "yolo")


@stored("option offered initial current")
@dataclass
class Choice(CodecState):
    """The agent's models, efforts or modes."""

    option: str | None  #: The id of its config option, unless the agent has a method for it.
    offered: list[str]
    initial: str
    current: str


@stored("unconfirmed changes_sent effort effort_due", choices="known")
@dataclass
class Controls(CodecState):
    #: For "model", "effort" and "mode", if the agent offers them.
    choices: dict[str, Choice] = field(default_factory=dict)
    #: Changes that the agent has not confirmed. A prompt that overtook one would run without it.
    unconfirmed: int = 0
    changes_sent: int = 0
    effort: str | None = None  #: The one that the chat has chosen.
    #: `effort` has yet to be set. Each model has its own efforts, so that waits for other changes.
    effort_due: bool = False

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.choices["model"].offered) if "model" in self.choices else ()

    @property
    def planning(self) -> bool:
        return "mode" in self.choices and self.choices["mode"].current == PLAN

    def read_offer(self, described: Json) -> None:
        if modes := described.get("modes"):
            offered = [mode["id"] for mode in modes["availableModes"]]
            self._record("mode", None, offered, modes["currentModeId"])
        if models := described.get("models"):
            offered = [model["modelId"] for model in models["availableModels"]]
            self._record("model", None, offered, models["currentModelId"])
        for option in described.get("configOptions") or ():
            kind = option.get("category") or option["id"]
            if kind in ("model", "mode") and option["type"] == "select":
                self._record(kind, option["id"], _values(option), option["currentValue"])
        self.read_efforts(described)

    def read_efforts(self, described: Json) -> None:
        if (options := described.get("configOptions")) is None:
            return
        for option in options:
            if option.get("category") == "thought_level" and option["type"] == "select":
                self._record("effort", option["id"], _values(option), option["currentValue"])
                return
        self.choices.pop("effort", None)

    def settle(self, session: str) -> Output:
        """Once every change is confirmed, set the effort if that is due, or else report."""
        choice = self.choices.get("effort")
        if self.effort_due and not self.unconfirmed:
            self.effort_due = False
            if choice:
                usual = _DEFAULT if _DEFAULT in choice.offered else choice.initial
                if (effort := self.effort or usual) in choice.offered:
                    yield from self._set(session, "effort", effort)
        if not self.unconfirmed:
            yield self.status()

    def status(self) -> AgentStatus:
        model, effort = self.choices.get("model"), self.choices.get("effort")
        return AgentStatus(
            model=model.current if model else None,
            effort=effort.current if effort and effort.current != _DEFAULT else "",
            efforts=tuple(e for e in effort.offered if e != _DEFAULT) if effort else (),
        )

    def mode_changed(self, mode: str) -> None:
        if "mode" in self.choices:
            self.choices["mode"].current = mode

    def choose_model(self, session: str, model: str | None) -> Output:
        self.effort_due = self.effort_due or bool(self.effort)
        if choice := self.choices.get("model"):
            yield from self._set(session, "model", model or choice.initial)
        elif model:
            yield Notice(f"This agent offers no choice of model, so {code(model)} is not in use.")

    def choose_mode(self, session: str, *, planning: bool) -> Output:
        choice = self.choices.get("mode") or Choice(None, [], "", "")
        if planning and PLAN in choice.offered:
            yield from self._set(session, "mode", PLAN)
        elif planning:
            yield Notice("This agent has no plan mode. The edits that it asks for will be refused.")
        if choice.current in _PERMISSIVE_MODES or (self.planning and not planning):
            others = (mode for mode in choice.offered if mode not in (PLAN, *_PERMISSIVE_MODES))
            usual = (*_ASKING_MODES, *others)
            if mode := next((mode for mode in usual if mode in choice.offered), None):
                yield from self._set(session, "mode", mode)
            else:
                yield Notice(f"This agent offers no mode that asks, only {code(choice.current)}.")

    def answered(self, about: str, error: Json | None) -> Output:
        self.unconfirmed -= 1
        if error:
            _, kind, before = about.split(" ", 2)
            if kind in self.choices:
                self.choices[kind].current = before
            why = escape(wire.explain(error))
            yield Notice(f"The agent would not change its {kind}, and keeps {code(before)}. {why}")

    def _record(self, kind: str, option: str | None, offered: list[str], current: str) -> None:
        initial = self.choices[kind].initial if kind in self.choices else current
        self.choices[kind] = Choice(option, offered, initial, current)

    def _set(self, session: str, kind: str, value: str) -> Output:
        choice = self.choices[kind]
        if choice.current == value:
            return
        self.unconfirmed += 1
        self.changes_sent += 1
        about, choice.current = f"{self.changes_sent} {kind} {choice.current}", value
        if option := choice.option:
            method, params = "session/set_config_option", {"configId": option, "value": value}
        else:
            method, params = f"session/set_{kind}", {f"{kind}Id": value}
        yield jsonrpc.request(method, about, sessionId=session, **params)


def _values(option: Json) -> list[str]:
    groups = (entry.get("options", [entry]) for entry in option["options"])
    return [entry["value"] for group in groups for entry in group]
