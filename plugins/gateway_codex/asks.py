"""Codex's requests for approval and its questions, and their answers."""

from dataclasses import dataclass, field, replace

from gateway.api import Answer, Asked, AskWithdrawn, Notice, Question, code, escape, shorten
from gateway_codex import items, wire
from gateway_codex.rules import EDITS, Rules, exactly
from gateway_codex.wire import Json, Output

_ACCEPT, _DECLINE = {"decision": "accept"}, {"decision": "decline"}


@dataclass
class Asks:
    #: For each open request, what it takes to answer it.
    pending: dict[str, Json] = field(default_factory=dict)
    #: The edits under way. A request for approval only names one of these.
    edits: dict[str, Json] = field(default_factory=dict)

    def edit_began(self, item: Json, workspace: str) -> None:
        self.edits[item["id"]] = {"paths": items.paths(item), "diff": items.diff(item, workspace)}

    def ask(self, request: Json, rules: Rules, *, background: bool) -> Output:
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
                outputs = self._elicitation(request_id, params, rules)
            case _:
                outputs = iter([wire.refusal(request_id, "The gateway does not support this.")])
        for output in outputs:
            yield replace(output, background=background) if isinstance(output, Asked) else output

    def answer(self, answer: Answer, rules: Rules) -> Output:
        if (ask := self.pending.pop(answer.id, None)) is None:
            return
        if answer.decision == "allow-session":
            rules.allowed += ask["rules"]
        if "questions" in ask:
            given = zip(ask["questions"], answer.answers, strict=False)
            result = {"answers": {question: {"answers": [text]} for question, text in given}}
        else:
            result = ask["no" if answer.decision == "deny" else "yes"]
        yield wire.response(ask["id"], result)

    def withdraw(self, request_id: object) -> Output:
        if self.pending.pop(key := _key(request_id), None) is not None:
            yield AskWithdrawn(key)

    def _command(self, request_id: object, params: Json, rules: Rules) -> Output:
        command = items.script(params.get("command") or "")
        network, access = params.get("networkApprovalContext"), params.get("additionalPermissions")
        is_input = params.get("kind", "command") != "command"
        plain = command and not (network or access or is_input)
        folder = params.get("cwd") or rules.workspace
        if plain and rules.allow_command(command, folder):
            yield wire.response(request_id, _ACCEPT)
            return
        detail = (
            escape(shorten(params.get("reason") or "", 500)),
            "" if rules.is_workspace(folder) else f"In {code(folder)}:",
            items.block(command, "sh") if command else "",
            items.data(network or access),
        )
        title = "Type into a running command" if is_input else "Run a command"
        rule = exactly(command) if plain and rules.is_workspace(folder) else None
        yield self._approval(
            request_id,
            "Reach the network" if network else title,
            "\n".join(filter(None, detail)),
            grant=(rule, "this exact command") if rule else None,
        )

    def _edit(self, request_id: object, params: Json, rules: Rules) -> Output:
        edit = self.edits[params["itemId"]]
        if rules.protect(edit["paths"]):
            yield Notice("Codex was refused an edit of a protected file.")
            yield wire.response(request_id, _DECLINE)
        elif rules.permissions == "plan":
            yield wire.response(request_id, _DECLINE)
        elif rules.allow_edit(edit["paths"]):
            yield wire.response(request_id, _ACCEPT)
        else:
            grant = (EDITS, "all edits in the workspace") if rules.ordinary(edit["paths"]) else None
            yield self._approval(request_id, "Edit files", edit["diff"], grant=grant)

    def _access(self, request_id: object, params: Json) -> Output:
        wanted = {kind: access for kind, access in params["permissions"].items() if access}
        yield self._approval(
            request_id,
            "Widen the sandbox for this turn",
            f"{escape(shorten(params.get('reason') or '', 500))}\n{items.data(wanted)}".strip(),
            yes={"permissions": wanted, "scope": "turn"},
            no={"permissions": {}, "scope": "turn"},
        )

    def _questions(self, request_id: object, params: Json) -> Output:
        asked = params["questions"]
        questions = tuple(map(_question, asked))
        key = _key(request_id)
        self.pending[key] = {"id": request_id, "questions": [question["id"] for question in asked]}
        yield Asked(key, "question", "Question", questions=questions)

    def _elicitation(self, request_id: object, params: Json, rules: Rules) -> Output:
        """Codex asks about a call to an MCP server's tool as if that server were asking."""
        server, meta = params["serverName"], params.get("_meta") or {}
        yes, no = {"action": "accept", "content": {}}, {"action": "decline"}
        if meta.get("codex_approval_kind") == "mcp_tool_call" and (tool := meta.get("tool_name")):
            if rules.allow_tool(server, tool):
                yield wire.response(request_id, yes)
                return
            title, detail = f"Use {tool} from {server}", items.data(meta.get("tool_params"))
            grant = (f"mcp__{server}__{tool}", f"every use of {tool}")
            yield self._approval(request_id, title, detail, grant=grant, yes=yes, no=no)
        elif params["mode"] == "form" and not params["requestedSchema"].get("properties"):
            detail = escape(shorten(params["message"], 1500))
            yield self._approval(request_id, f"{server} asks", detail, yes=yes, no=no)
        else:
            yield Notice(
                f"{code(server)} asked for input that a chat cannot give, and was refused."
            )
            yield wire.response(request_id, no)

    def _approval(
        self,
        request_id: object,
        title: str,
        detail: str,
        *,
        grant: tuple[str, str] | None = None,
        yes: Json = _ACCEPT,
        no: Json = _DECLINE,
    ) -> Asked:
        """`grant` is the rule that "Allow for session" adds, and what that rule means."""
        key, rules = _key(request_id), grant[:1] if grant else ()
        self.pending[key] = {"id": request_id, "yes": yes, "no": no, "rules": list(rules)}
        return Asked(key, "approval", title, detail, scope=grant and grant[1], rules=rules)


def _key(request_id: object) -> str:
    return f"request:{request_id}"


def _question(question: Json) -> Question:
    options = question.get("options") or ()
    return Question(
        question["question"],
        options=tuple(option["label"] for option in options),
        details=tuple(option["description"] for option in options),
    )
