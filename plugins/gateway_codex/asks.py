"""Codex's requests for approval and its questions, and their answers."""

from dataclasses import dataclass, field, replace

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    CodecState,
    Elicitations,
    FileEdit,
    Notice,
    PermissionRules,
    Question,
    Verdict,
    code,
    escape,
    jsonrpc,
    previews,
    shorten,
    stored,
)
from gateway_codex import items
from gateway_codex.wire import Json, Output

_ACCEPT, _DECLINE = {"decision": "accept"}, {"decision": "decline"}
#: For a request that no rule can cover.
_ASK = Verdict("ask")


@stored("id yes no rules")
@dataclass
class OpenApproval(CodecState):
    id: int | str
    yes: Json  #: The response that allows the request.
    no: Json  #: The response that denies it.
    rules: list[str]  #: What "Allow for session" adds to the allowed tools.


@stored("id questions")
@dataclass
class OpenQuestions(CodecState):
    id: int | str
    questions: list[str]  #: Codex's id for each question.


@stored("paths diff changes")
@dataclass
class Edit(CodecState):
    paths: list[str]
    diff: str = ""  #: In Markdown. Only the first release stored it, in place of `changes`.
    changes: list[FileEdit] = field(default_factory=list)


@stored("pending edits elicitations")
@dataclass
class Asks(CodecState):
    pending: dict[str, OpenApproval | OpenQuestions] = field(default_factory=dict)
    #: The edits under way. A request for approval only names one of these.
    edits: dict[str, Edit] = field(default_factory=dict)
    elicitations: Elicitations = field(default_factory=Elicitations)

    def edit_began(self, item: Json) -> None:
        self.edits[item["id"]] = Edit(items.paths(item), changes=list(items.changes(item)))

    def ask(self, request: Json, rules: PermissionRules, *, background: bool, agent: str) -> Output:
        request_id, params = request["id"], request["params"]
        match request["method"]:
            case "item/commandExecution/requestApproval":
                outputs = self._command(request_id, params, rules)
            case "item/fileChange/requestApproval":
                outputs = self._edit(request_id, params, rules)
            case "item/permissions/requestApproval":
                outputs = self._access(request_id, params)
            case "item/tool/requestUserInput":
                outputs = self._questions(request_id, params)
            case "mcpServer/elicitation/request":
                outputs = self._elicitation(request_id, params, rules, background)
            case _:
                why = "The gateway does not support this."
                outputs = iter([jsonrpc.refuse(request_id, jsonrpc.METHOD_NOT_FOUND, why)])
        for output in outputs:
            if isinstance(output, Asked):
                yield replace(output, background=background, agent=agent)
            else:
                yield output

    def answer(self, answer: Answer, rules: PermissionRules) -> Output:
        yield from self.elicitations.answer(answer)
        if (ask := self.pending.pop(answer.id, None)) is None:
            return
        if isinstance(ask, OpenQuestions):
            given = zip(ask.questions, answer.answers, strict=False)
            answers = {question: {"answers": [text]} for question, text in given}
            yield jsonrpc.respond(ask.id, {"answers": answers})
            return
        if answer.decision == "allow-session":
            rules.allowed += ask.rules
        yield jsonrpc.respond(ask.id, ask.no if answer.decision == "deny" else ask.yes)

    def withdraw(self, request_id: int | str) -> Output:
        yield from self.elicitations.withdraw(request_id)
        if self.pending.pop(key := _key(request_id), None) is not None:
            yield AskWithdrawn(key)

    def _command(self, request_id: int | str, params: Json, rules: PermissionRules) -> Output:
        command = items.script(params.get("command") or "")
        network, access = params.get("networkApprovalContext"), params.get("additionalPermissions")
        is_input = params.get("kind", "command") != "command"
        plain = command and not (network or access or is_input)
        folder = params.get("cwd") or rules.workspace
        verdict = rules.judge("command", command=command, folder=folder) if plain else _ASK
        if verdict.action == "allow":
            yield jsonrpc.respond(request_id, _ACCEPT)
            return
        detail = (
            escape(shorten(params.get("reason") or "", 500)),
            "" if rules.is_workspace(folder) else f"In {code(folder)}:",
            previews.block(command, "sh") if command else "",
            previews.data(network or access),
        )
        title = "Type into a running command" if is_input else "Run a command"
        title = "Reach the network" if network else title
        asked = self._approval(request_id, title, "\n".join(filter(None, detail)), verdict)
        whole = previews.full_detail(command) or previews.full_detail(network or access)
        # Codex gives a reason if a rule of the user's asks, or if the command leaves the sandbox.
        usual = (
            plain and not params.get("reason") and params.get("environmentId") in (None, "local")
        )
        if usual:
            yield replace(asked, full_detail=whole, reads=rules.reads(command, folder))
        else:
            yield replace(asked, full_detail=whole, lasting=())

    def _edit(self, request_id: int | str, params: Json, rules: PermissionRules) -> Output:
        edit = self.edits[params["itemId"]]
        verdict = rules.judge("edit", paths=edit.paths)
        if verdict.action == "ask":
            asked = self._approval(request_id, "Edit files", edit.diff, verdict)
            yield previews.with_changes(asked, edit.changes, rules.workspace)
            return
        if verdict.action == "protected":
            yield Notice("Codex was refused an edit of a protected file.")
        yield jsonrpc.respond(request_id, _ACCEPT if verdict.action == "allow" else _DECLINE)

    def _access(self, request_id: int | str, params: Json) -> Output:
        wanted = {kind: access for kind, access in params["permissions"].items() if access}
        asked = self._approval(
            request_id,
            "Widen the sandbox for this turn",
            f"{escape(shorten(params.get('reason') or '', 500))}\n{previews.data(wanted)}".strip(),
            yes={"permissions": wanted, "scope": "turn"},
            no={"permissions": {}, "scope": "turn"},
        )
        yield replace(asked, full_detail=previews.full_detail(wanted))

    def _questions(self, request_id: int | str, params: Json) -> Output:
        asked = params["questions"]
        questions = tuple(map(_question, asked))
        key = _key(request_id)
        self.pending[key] = OpenQuestions(request_id, [question["id"] for question in asked])
        yield Asked(key, "question", "Question", questions=questions)

    def _elicitation(
        self, request_id: int | str, params: Json, rules: PermissionRules, background: bool
    ) -> Output:
        """Codex asks about a call to an MCP server's tool as if that server were asking."""
        server, meta = params["serverName"], params.get("_meta") or {}
        yes, no = {"action": "accept", "content": {}}, {"action": "decline"}
        if meta.get("codex_approval_kind") == "mcp_tool_call" and (tool := meta.get("tool_name")):
            verdict = rules.judge_mcp_tool(server, tool)
            if verdict.action == "allow":
                yield jsonrpc.respond(request_id, yes)
                return
            title, detail = f"Use {tool} from {server}", previews.data(meta.get("tool_params"))
            asked = self._approval(request_id, title, detail, verdict, yes=yes, no=no)
            yield replace(asked, full_detail=previews.full_detail(meta.get("tool_params")))
        elif meta.get("codex_approval_kind") == "mcp_tool_call" and rules.permissions == "bypass":
            yield jsonrpc.respond(request_id, yes)  # The request does not name its tool.
        else:
            yield from self.elicitations.ask(request_id, server, params, background=background)

    def _approval(
        self,
        request_id: int | str,
        title: str,
        detail: str,
        verdict: Verdict = _ASK,
        *,
        yes: Json = _ACCEPT,
        no: Json = _DECLINE,
    ) -> Asked:
        key = _key(request_id)
        self.pending[key] = OpenApproval(request_id, yes, no, list(verdict.rules))
        return Asked(
            key,
            "approval",
            title,
            detail,
            scope=verdict.scope,
            rules=verdict.rules,
            lasting=verdict.lasting,
        )


def _key(request_id: int | str) -> str:
    return f"request:{request_id}"


def _question(question: Json) -> Question:
    options = question.get("options") or ()
    return Question(
        question["question"],
        options=tuple(option["label"] for option in options),
        details=tuple(option["description"] for option in options),
    )
