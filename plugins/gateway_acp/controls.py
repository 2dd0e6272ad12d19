"""The conversation's model and mode. Agents offer them in one of two ways, or not at all."""

from dataclasses import dataclass, field

from gateway.api import Notice, code, escape
from gateway_acp import wire
from gateway_acp.wire import Json, Output

METHODS = ("session/set_config_option", "session/set_mode", "session/set_model")
PLAN = "plan"
_ASKING = ("default", "build")
#: In these an agent would not ask, and so the gateway's permissions would count for nothing.
_UNASKING = ("acceptEdits", "auto", "autoEdit", "bypassPermissions", "full-access", "yolo")


@dataclass
class Controls:
    #: For "model" and "mode": the `offered` values, the `initial` and the `current` one, and the
    #: id of the config `option`, unless the agent has a method of its own for it.
    known: dict[str, Json] = field(default_factory=dict)
    #: Changes that the agent has not confirmed. A prompt that overtook one would run without it.
    unconfirmed: int = 0
    changes_sent: int = 0

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.known["model"]["offered"]) if "model" in self.known else ()

    @property
    def planning(self) -> bool:
        return "mode" in self.known and self.known["mode"]["current"] == PLAN

    def learn(self, described: Json) -> None:
        if modes := described.get("modes"):
            offered = [mode["id"] for mode in modes["availableModes"]]
            self._note("mode", None, offered, modes["currentModeId"])
        if models := described.get("models"):
            offered = [model["modelId"] for model in models["availableModels"]]
            self._note("model", None, offered, models["currentModelId"])
        for option in described.get("configOptions") or ():
            kind = option.get("category") or option["id"]
            if kind in ("model", "mode") and option["type"] == "select":
                groups = (entry.get("options", [entry]) for entry in option["options"])
                offered = [entry["value"] for group in groups for entry in group]
                self._note(kind, option["id"], offered, option["currentValue"])

    def mode_is(self, mode: str) -> None:
        if "mode" in self.known:
            self.known["mode"]["current"] = mode

    def choose_model(self, session: str, model: str | None) -> Output:
        if known := self.known.get("model"):
            yield from self._set(session, "model", model or known["initial"])
        elif model:
            yield Notice(f"This agent offers no choice of model, so {code(model)} is not in use.")

    def choose_mode(self, session: str, *, planning: bool) -> Output:
        known = self.known.get("mode") or {"offered": (), "current": None}
        if planning and PLAN in known["offered"]:
            yield from self._set(session, "mode", PLAN)
        elif planning:
            yield Notice("This agent has no plan mode. The edits that it asks for will be refused.")
        if known["current"] in _UNASKING or (self.planning and not planning):
            usual = (*_ASKING, *(m for m in known["offered"] if m not in (PLAN, *_UNASKING)))
            if mode := next((mode for mode in usual if mode in known["offered"]), None):
                yield from self._set(session, "mode", mode)
            else:
                yield Notice(f"This agent offers no mode that asks, only {code(known['current'])}.")

    def answered(self, about: str, error: Json | None) -> Output:
        self.unconfirmed -= 1
        if error:
            _, kind, before = about.split(" ", 2)
            self.known[kind]["current"] = before
            why = escape(wire.explain(error))
            yield Notice(f"The agent would not change its {kind}, and keeps {code(before)}. {why}")

    def _note(self, kind: str, option: str | None, offered: list[str], current: str) -> None:
        initial = self.known[kind]["initial"] if kind in self.known else current
        self.known[kind] = {
            "option": option,
            "offered": offered,
            "initial": initial,
            "current": current,
        }

    def _set(self, session: str, kind: str, value: str) -> Output:
        known = self.known[kind]
        if known["current"] == value:
            return
        self.unconfirmed += 1
        self.changes_sent += 1
        about, known["current"] = f"{self.changes_sent} {kind} {known['current']}", value
        if option := known["option"]:
            method, params = "session/set_config_option", {"configId": option, "value": value}
        else:
            method, params = f"session/set_{kind}", {f"{kind}Id": value}
        yield wire.request(method, about, sessionId=session, **params)
