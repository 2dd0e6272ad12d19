"""Approvals, questions and plans: what Claude Code asks of a person, and the answers."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.api import (
    MCP_SERVER,
    Answer,
    Asked,
    AskWithdrawn,
    CodecState,
    Elicitations,
    LastingRule,
    PermissionRules,
    Question,
    stored,
)
from gateway_claude import tools, wire
from gateway_claude.wire import Json, Output

_DENIED = "The user declined this."
#: The values of `decision_reason_type` which say only that no rule allows the call.
_ORDINARY_REASONS = (None, "other", "subcommandResults", "workingDir")
_ACCEPT_EDITS = {"type": "setMode", "mode": wire.MODES["accept-edits"], "destination": "session"}


@stored("input")
@dataclass
class OpenQuestion(CodecState):
    input: Json  #: The call's arguments, to which the answers are added.


@stored("call grants")
@dataclass
class OpenApproval(CodecState):
    call: str  #: The call's fingerprint.
    grants: list[Json]  #: The changes to Claude Code's permissions that "Allow for session" makes.


@stored("")
@dataclass
class OpenPlan(CodecState):
    """Nothing of a plan is needed to answer it."""


@stored("pending allowed elicitations")
@dataclass
class Asks(CodecState):
    pending: dict[str, OpenQuestion | OpenApproval | OpenPlan] = field(default_factory=dict)
    #: Fingerprints of calls allowed for the session. Claude Code has no rule for some calls,
    #: such as a command with a substitution in it, and would ask about those every time.
    allowed: list[str] = field(default_factory=list)
    elicitations: Elicitations = field(default_factory=Elicitations)

    def ask(self, ask_id: str, request: Json, *, workspace: str, planning: bool) -> Output:
        tool, arguments = request["tool_name"], request["input"]
        background = bool(request.get("agent_id"))
        call = _fingerprint(tool, arguments)
        # In plan mode Claude Code asks even about the gateway's tools, which have their own rules.
        ours = tool.startswith(f"mcp__{MCP_SERVER}__")
        if tool == "AskUserQuestion":
            questions = tuple(map(_question, arguments["questions"]))
            self.pending[ask_id] = OpenQuestion(arguments)
            yield Asked(ask_id, "question", "Question", questions=questions, background=background)
        elif tool == "ExitPlanMode":
            plan = arguments.get("plan") or "The agent wrote no plan."
            self.pending[ask_id] = OpenPlan()
            title = "Go ahead with this plan?"
            yield Asked(ask_id, "plan", title, plan, background=background, offers_edits=True)
        elif ours or (call in self.allowed and not planning):
            yield wire.response(ask_id, behavior="allow")
        else:
            grants = _grants(request.get("permission_suggestions") or [])
            scope = "; ".join(phrase for grant in grants for phrase in _describe(grant))
            self.pending[ask_id] = OpenApproval(call, grants)
            asked = Asked(
                ask_id,
                "approval",
                tools.title(tool),
                scope=scope or f"this exact {'command' if tool == 'Bash' else 'call'}",
                rules=tuple(_allowed_tools(grants)),
                background=background,
                lasting=_lasting(request, grants, workspace),
                hears_reason=True,
            )
            yield tools.described(asked, tool, arguments, workspace)

    def elicit(self, request_id: str, request: Json) -> Output:
        return self.elicitations.ask(
            request_id,
            request["mcp_server_name"],
            request | {"requestedSchema": request.get("requested_schema")},
            background=bool(request.get("agent_id")),
            respond=wire.elicitation_response,
        )

    def answer(self, answer: Answer) -> Output:
        yield from self.elicitations.answer(answer, respond=wire.elicitation_response)
        ask = self.pending.pop(answer.id, None)
        if ask is None:
            return
        if answer.decision == "deny":
            yield wire.response(answer.id, behavior="deny", message=answer.reason or _DENIED)
        elif isinstance(ask, OpenQuestion):
            questions = (question["question"] for question in ask.input["questions"])
            answered = ask.input | {"answers": dict(zip(questions, answer.answers, strict=False))}
            yield wire.response(answer.id, behavior="allow", updatedInput=answered)
        elif answer.decision == "allow-session" and isinstance(ask, OpenApproval):
            self.allowed.append(ask.call)
            yield wire.response(answer.id, behavior="allow", updatedPermissions=ask.grants)
        elif answer.accept_edits and isinstance(ask, OpenPlan):
            yield wire.response(answer.id, behavior="allow", updatedPermissions=[_ACCEPT_EDITS])
        else:
            yield wire.response(answer.id, behavior="allow")

    def end_turn(self) -> Output:
        return self.elicitations.end_turn(respond=wire.elicitation_response)

    def withdraw(self, ask_id: str) -> Output:
        yield from self.elicitations.withdraw(ask_id)
        if self.pending.pop(ask_id, None) is not None:
            yield AskWithdrawn(ask_id)


def _question(question: Json) -> Question:
    options = question.get("options") or ()
    return Question(
        question["question"],
        options=tuple(option["label"] for option in options),
        details=tuple(option.get("description", "") for option in options),
        several=bool(question.get("multiSelect")),
    )


def _fingerprint(tool: str, arguments: Json) -> str:
    if tool == "Bash":  # The model words these afresh each time, and they change nothing.
        arguments = {k: v for k, v in arguments.items() if k not in ("description", "timeout")}
    return hashlib.sha256(json.dumps([tool, arguments], sort_keys=True).encode()).hexdigest()[:32]


def _grants(suggestions: list[Json]) -> list[Json]:
    """The narrowest of Claude Code's suggestions, among those that can be put into words."""
    described = [suggestion for suggestion in suggestions if any(_describe(suggestion))]
    rules = [suggestion for suggestion in described if suggestion["type"] == "addRules"]
    # Any other destination is a settings file, most often one in the repository.
    return [grant | {"destination": "session"} for grant in rules or described]


def _lasting(request: Json, grants: list[Json], workspace: str) -> tuple[LastingRule, ...]:
    """Nothing where a hook, an "ask" rule or a check of Claude Code's own insists on a person."""
    policy, reason = PermissionRules(workspace=workspace), request.get("decision_reason_type")
    rules = [(r["toolName"], r.get("ruleContent")) for g in grants for r in g.get("rules", ())]
    ruled = {tool for tool, _ in rules}
    match request["tool_name"], request["input"]:
        case "Edit" | "Write" | "NotebookEdit", {"file_path": path} | {"notebook_path": path}:
            return () if reason else policy.judge("edit", paths=[path]).lasting
        case _, arguments if arguments.get("dangerouslyDisableSandbox"):
            return ()
        case "Bash", {"command": str(command)} if ruled == {"Bash"} and reason in _ORDINARY_REASONS:
            # Claude Code's own suggestion for a test run is mostly that one command.
            return policy.judge("command", command=command).lasting
        case tool, _ if "Bash" in {tool, *ruled} or reason not in _ORDINARY_REASONS:
            return ()
    return tuple(
        LastingRule(f"{tool}({pattern})" if pattern else tool, _describe_rule(tool, pattern))
        for tool, pattern in rules
    )


def _allowed_tools(grants: list[Json]) -> Iterator[str]:
    """The grants that a later process can be given on its command line."""
    for grant in grants:
        for rule in grant.get("rules", ()):
            tool, pattern = rule["toolName"], rule.get("ruleContent")
            if not pattern:
                yield tool
            # A parenthesis could close the rule early, and the rest be read as further rules.
            elif not any(special in pattern for special in "()\\"):
                yield f"{tool}({pattern})"


def _describe(grant: Json) -> Iterator[str]:
    match grant:
        case {"type": "addRules", "behavior": "allow", "rules": rules}:
            for rule in rules:
                yield _describe_rule(rule["toolName"], rule.get("ruleContent"))
        case {"type": "addDirectories", "directories": directories}:
            yield from (f"treating {path} as part of the workspace" for path in directories)
        case {"type": "setMode", "mode": "acceptEdits"}:
            yield "all file edits in the workspace, including commands such as mv and rm"


def _describe_rule(tool: str, pattern: str | None) -> str:
    if not pattern:
        return f"every use of {tool}"
    if tool == "Bash":
        if pattern.endswith((" *", ":*")):
            return f"commands that start with “{pattern[:-2]}”"
        return f"commands that match “{pattern}”" if "*" in pattern else f"the command “{pattern}”"
    if tool == "Read" and pattern.startswith("//") and pattern.endswith("/**"):
        return f"reading anything in {pattern[1:-2]}"
    return f"{tool} for {pattern}"
