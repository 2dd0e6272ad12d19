"""Requests for permission. An agent does not repeat them, so this record is the only one."""

from dataclasses import dataclass, field

from gateway.api import Answer, Asked, AskWithdrawn, ModeChanged, Notice, Question, Write
from gateway_acp import calls, wire
from gateway_acp.rules import Rules, Wish
from gateway_acp.wire import Json, Output

_TITLES = {
    "delete": "Delete files",
    "edit": "Edit files",
    "execute": "Run a command",
    "fetch": "Fetch from the web",
    "move": "Move files",
    "read": "Read files",
    "search": "Search",
}


@dataclass
class Asks:
    #: For each open request: its id, the option behind each answer, and the rules on offer.
    pending: dict[str, Json] = field(default_factory=dict)
    titles_are_commands: bool = False

    def ask(self, request_id: object, params: Json, known_kind: str, rules: Rules) -> Output:
        call, options = params["toolCall"], params["options"]
        wish = self._wish(call, known_kind)
        # The agent's own "always" is never chosen: it may be wider than it says, or for ever.
        yes = [option for option in options if option["kind"] == "allow_once"]
        no = next((o["optionId"] for o in options if o["kind"] == "reject_once"), None)
        verdict = "allow" if _is_ours(call) else rules.judge(wish)
        if verdict == "protected":
            yield Notice("The agent was refused a protected file.")
        elif not yes:
            yield Notice("The agent wanted a lasting permission or none, so it was refused.")
        if verdict in ("deny", "protected") or not yes:
            yield _choose(request_id, no)
            return
        if verdict == "allow" and len(yes) == 1:
            yield _choose(request_id, yes[0]["optionId"])
            return
        key, grant = _key(request_id), rules.grant(wish)
        title = _TITLES.get(wish.kind, "Use a tool")
        detail = calls.detail(call, wish.command, rules.workspace)
        if len(yes) > 1:
            names = tuple(option["name"] for option in yes)
            text = "\n".join(filter(None, [call.get("title"), wish.command, calls.words(call)]))
            asked = Asked(key, "question", title, questions=(Question(text or title, names),))
        elif wish.kind == "switch_mode" and rules.permissions == "plan":
            asked = Asked(key, "plan", "Go ahead with this plan?", calls.words(call) or detail)
        else:
            scope, granted = (grant[1], grant[:1]) if grant else (None, ())
            asked = Asked(key, "approval", title, detail, scope=scope, rules=granted)
        self.pending[key] = {
            "id": request_id,
            "yes": [[option["name"], option["optionId"]] for option in yes],
            "no": no,
            "rules": list(asked.rules),
            "plan": asked.kind == "plan",
        }
        yield asked

    def answer(self, answer: Answer, rules: Rules) -> Output:
        if (ask := self.pending.pop(answer.id, None)) is None:
            return
        if answer.decision == "deny":
            yield _choose(ask["id"], ask["no"])
            if ask["plan"]:
                yield Notice(
                    "The agent hears only that the plan is refused. Tell it what to change."
                )
        elif answer.answers:
            chosen = dict(ask["yes"]).get(answer.answers[0])
            yield _choose(ask["id"], chosen or ask["no"])
            if not chosen:
                yield Notice("This agent takes only one of its own choices, so it was told no.")
        else:
            if answer.decision == "allow-session":
                rules.allowed += ask["rules"]
            if ask["plan"] and rules.permissions == "plan":
                rules.permissions = "ask"
                yield ModeChanged("ask")
            yield _choose(ask["id"], ask["yes"][0][1])

    def withdraw(self, request_id: object) -> Output:
        if self.pending.pop(key := _key(request_id), None):
            yield _choose(request_id, None)
            yield AskWithdrawn(key)

    def withdraw_all(self) -> Output:
        for ask in list(self.pending.values()):
            yield from self.withdraw(ask["id"])

    def _wish(self, call: Json, known_kind: str) -> Wish:
        kind = call.get("kind") or known_kind
        # A read outside the workspace is asked about as a matter of its own.
        if kind == "other" and known_kind in ("read", "search"):
            kind = known_kind
        command = None
        if kind == "execute":
            command = calls.command(call) or (
                call.get("title") if self.titles_are_commands else None
            )
        return Wish(kind, command, calls.paths(call), calls.folder(call))


def _is_ours(call: Json) -> bool:
    """Whether this is a call to one of the gateway's tools, which ask by themselves."""
    match call:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": "gateway"}}}}:
            return True
        case {"name": str(name)}:
            return name.startswith("mcp__gateway__")
    return False


def _key(request_id: object) -> str:
    return f"request:{request_id}"


def _choose(request_id: object, option: str | None) -> Write:
    outcome = {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
    return wire.response(request_id, outcome=outcome)
