"""Requests for permission or input. An agent does not repeat them, so only this record has them."""

from dataclasses import dataclass, field, replace
from typing import Literal

from gateway.api import (
    MCP_SERVER,
    Answer,
    Asked,
    AskWithdrawn,
    CodecState,
    Elicitations,
    Notice,
    PermissionRules,
    Question,
    Verdict,
    Write,
    jsonrpc,
    stored,
)
from gateway_acp import calls
from gateway_acp.calls import OpenCall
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
#: What the gateway's rules call each of the protocol's kinds of call.
_KINDS: dict[str, Literal["command", "edit", "read", "fetch"]] = {
    "delete": "edit",
    "edit": "edit",
    "execute": "command",
    "fetch": "fetch",
    "move": "edit",
    "read": "read",
    "search": "read",
}


@stored("id yes no rules plan")
@dataclass
class OpenAsk(CodecState):
    id: int | str
    yes: list[list[str]]  #: The name and the id of each option that allows the call once.
    no: str | None  #: The id of the option that refuses it.
    rules: list[str]  #: What "Allow for session" adds to the allowed tools.
    plan: bool


@stored("pending titles_are_commands elicitations folders_are_named")
@dataclass
class Asks(CodecState):
    pending: dict[str, OpenAsk] = field(default_factory=dict)
    titles_are_commands: bool = False
    elicitations: Elicitations = field(default_factory=Elicitations)
    #: Each request to run a command says in which folder. Other agents may keep a shell open.
    folders_are_named: bool = False

    def ask(
        self, request_id: int | str, params: Json, known: OpenCall | None, rules: PermissionRules
    ) -> Output:
        call, options = params["toolCall"], params["options"]
        kind = _kind(call, known.kind if known else "other")
        command = self._command(call) if kind == "execute" else None
        # The agent's own "always" is never chosen: it may be wider than it says, or for ever.
        yes = [option for option in options if option["kind"] == "allow_once"]
        no = next((o["optionId"] for o in options if o["kind"] == "reject_once"), None)
        verdict = _judge(call, kind, command, rules)
        if verdict.action == "protected":
            yield Notice("The agent was refused a protected file.")
        elif not yes:
            yield Notice("The agent wanted a lasting permission or none, so it was refused.")
        if verdict.action in ("deny", "protected") or not yes:
            yield _choose(request_id, no)
            return
        if verdict.action == "allow" and len(yes) == 1:
            yield _choose(request_id, yes[0]["optionId"])
            return
        key = _key(request_id)
        title = _TITLES.get(kind, "Use a tool")
        approval = Asked(
            key,
            "approval",
            title,
            scope=verdict.scope,
            rules=verdict.rules,
            lasting=verdict.lasting,
        )
        approval = calls.described(approval, call, known, command, rules.workspace)
        if len(yes) > 1:
            names = tuple(option["name"] for option in yes)
            text = "\n".join(filter(None, [call.get("title"), command, calls.text(call)]))
            asked = Asked(key, "question", title, questions=(Question(text or title, names),))
        elif kind == "switch_mode" and rules.permissions == "plan":
            plan = calls.text(call) or approval.detail
            asked = Asked(key, "plan", "Go ahead with this plan?", plan, offers_edits=True)
        elif command and self.folders_are_named:
            asked = replace(approval, reads=rules.reads(command, calls.folder(call)))
        else:
            asked = approval
        allowing = [[option["name"], option["optionId"]] for option in yes]
        is_plan = asked.kind == "plan"
        self.pending[key] = OpenAsk(request_id, allowing, no, list(asked.rules), is_plan)
        yield asked

    def answer(self, answer: Answer, rules: PermissionRules) -> Output:
        yield from self.elicitations.answer(answer)
        if (ask := self.pending.pop(answer.id, None)) is None:
            return
        if answer.decision == "deny":
            yield _choose(ask.id, ask.no)
            if ask.plan:
                yield Notice(
                    "The agent hears only that the plan is refused. Tell it what to change."
                )
        elif answer.answers:
            chosen = dict(ask.yes).get(answer.answers[0])
            yield _choose(ask.id, chosen or ask.no)
            if not chosen:
                yield Notice("This agent takes only one of its own choices, so it was told no.")
        else:
            if answer.decision == "allow-session":
                rules.allowed += ask.rules
            if ask.plan:
                yield from rules.approve_plan(answer)
            yield _choose(ask.id, ask.yes[0][1])

    def withdraw(self, request_id: object) -> Output:
        yield from self.elicitations.withdraw(request_id, respond=jsonrpc.respond)
        if self.pending.pop(key := _key(request_id), None):
            yield _choose(request_id, None)
            yield AskWithdrawn(key)

    def withdraw_all(self) -> Output:
        yield from self.elicitations.end_turn()
        for ask in list(self.pending.values()):
            yield from self.withdraw(ask.id)

    def _command(self, call: Json) -> str | None:
        return calls.command(call) or (call.get("title") if self.titles_are_commands else None)


def _kind(call: Json, known_kind: str) -> str:
    """`known_kind` is what the call's earlier updates said."""
    kind: str = call.get("kind") or known_kind
    # A read outside the workspace is asked about as a matter of its own.
    return known_kind if kind == "other" and known_kind in ("read", "search") else kind


def _judge(call: Json, kind: str, command: str | None, rules: PermissionRules) -> Verdict:
    if _is_ours(call):
        return Verdict("allow")
    paths, folder = calls.paths(call), calls.folder(call)
    return rules.judge(_KINDS.get(kind, "other"), paths=paths, command=command, folder=folder)


def _is_ours(call: Json) -> bool:
    """Whether this is a call to one of the gateway's tools, which ask by themselves."""
    match call:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": server}}}} if server == MCP_SERVER:
            return True
        case {"name": str(name)}:
            return name.startswith(f"mcp__{MCP_SERVER}__")
    return False


def _key(request_id: object) -> str:
    return f"request:{request_id}"


def _choose(request_id: object, option: str | None) -> Write:
    outcome = {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
    return jsonrpc.respond(request_id, {"outcome": outcome})
