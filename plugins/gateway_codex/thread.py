"""The conversation, and the settings that go with each message to it."""

from dataclasses import dataclass, field

from gateway.api import AgentStatus, CodecState, Permissions, Skill, Write, jsonrpc, stored
from gateway_codex.wire import Json

#: For a model that Codex does not list, such as one of another provider.
_COMMON_EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh"]
#: Under the policy "never", Codex would decline MCP servers' questions without a word.
_ONLY_ELICITATIONS = {
    "granular": dict.fromkeys(
        ("sandbox_approval", "rules", "skill_approval", "request_permissions"), False
    )
    | {"mcp_elicitations": True}
}


@stored(
    "id awaited models model instructions sandboxed forked approvals_limited"
    " bypass_forbidden longest_poll chosen_effort efforts usual_efforts skills broken_servers"
    " own_tools",
    configured_effort="effort",
    configured_model="configured",
    recommended_model="recommended",
    last_model="inherited",
)
@dataclass
class Thread(CodecState):
    id: str = ""
    #: The requests of the handshake that have no answer yet.
    awaited: list[str] = field(default_factory=lambda: ["config/read", "model/list", "thread"])
    models: list[str] = field(default_factory=list)
    model: str | None = None
    configured_model: str | None = None  #: The default of Codex's config file.
    recommended_model: str | None = None  #: Codex's own default.
    last_model: str = ""  #: The one that the conversation had when it was opened.
    configured_effort: str | None = None  #: The default of Codex's config file.
    #: The gateway's instructions, or None once Codex has them.
    instructions: str | None = None
    sandboxed: bool = False
    forked: bool = False
    approvals_limited: bool = False  #: An administrator lists the approval policies to be used.
    bypass_forbidden: bool = False
    #: For how many seconds at a time the model can wait for a command that it has left running.
    longest_poll: float = 300.0
    chosen_effort: str | None = None
    efforts: dict[str, list[str]] = field(default_factory=dict)  #: Those of each listed model.
    usual_efforts: dict[str, str] = field(default_factory=dict)  #: Each listed model's default.
    skills: list[str] = field(default_factory=list)
    broken_servers: dict[str, str] = field(default_factory=dict)
    own_tools: bool = True

    @property
    def _model(self) -> str:
        return self.model or self.configured_model or self.recommended_model or self.last_model

    @property
    def _offered(self) -> list[str]:
        return self.efforts.get(self._model, _COMMON_EFFORTS)

    @property
    def _effort(self) -> str | None:
        """Codex passes on any effort, and the API would refuse one that the model does not take."""
        return self.chosen_effort if self.chosen_effort in self._offered else self.configured_effort

    def status(self) -> AgentStatus:
        """What the next turn runs with."""
        return AgentStatus(
            model=self._model or None,
            effort=self._effort or self.usual_efforts.get(self._model, ""),
            efforts=tuple(self._offered),
            broken_servers=dict(self.broken_servers),
        )

    def read_settings(self, result: Json) -> None:
        """Take the answer to `config/read` or to `model/list`."""
        if config := result.get("config"):
            self.configured_model = config.get("model")
            self.configured_effort = config.get("model_reasoning_effort")
            if milliseconds := config.get("background_terminal_max_timeout"):
                self.longest_poll = milliseconds / 1000
        for model in result.get("data", ()):
            self.models.append(name := model["model"])
            if offered := model.get("supportedReasoningEfforts"):
                self.efforts[name] = [option["reasoningEffort"] for option in offered]
                self.usual_efforts[name] = model.get("defaultReasoningEffort") or ""
            if model.get("isDefault"):
                self.recommended_model = name

    def read_skills(self, result: Json) -> AgentStatus:
        """Take the answer to `skills/list`. Codex's own skills are left out."""
        skills = tuple(
            Skill(skill["name"], skill.get("description") or "")
            for folder in result.get("data", ())
            for skill in folder.get("skills", ())
            if skill.get("enabled") and skill.get("scope") != "system"
        )
        self.skills = [skill.name for skill in skills]
        return AgentStatus(skills=skills)

    def server_changed(self, server: Json) -> AgentStatus:
        if server["status"] == "failed":
            self.broken_servers[server["name"]] = server.get("error") or ""
        elif server["status"] == "ready":
            self.broken_servers.pop(server["name"], None)
        return AgentStatus(broken_servers=dict(self.broken_servers))

    def read_policy(self, result: Json) -> None:
        """Take the answer to `configRequirements/read`. A list that is absent allows everything."""
        policy = result.get("requirements") or {}
        approvals = policy.get("allowedApprovalPolicies")
        sandboxes = policy.get("allowedSandboxModes")
        self.approvals_limited = bool(approvals)
        self.bypass_forbidden = bool(approvals and "never" not in approvals) or bool(
            sandboxes and "danger-full-access" not in sandboxes
        )

    def opened(self, result: Json, *, forked: bool) -> None:
        self.id, self.last_model, self.forked = result["thread"]["id"], result["model"], forked

    def send(self, prompt: str, content: list[Json], permissions: Permissions) -> Write:
        """Start a turn, or steer the one that is running. Codex decides which, so nothing races."""
        approval: str | Json
        if permissions == "bypass":
            approval = "never" if self.approvals_limited else _ONLY_ELICITATIONS
            sandbox = "dangerFullAccess"
        elif self.sandboxed:
            approval, sandbox = "on-request", "readOnly"
        else:  # An approved command that a sandbox blocked would be run a second time.
            approval, sandbox = "untrusted", "dangerFullAccess"
        return jsonrpc.request(
            "turn/start",
            prompt,
            threadId=self.id,
            clientUserMessageId=prompt,
            input=content,
            approvalPolicy=approval,
            sandboxPolicy={"type": sandbox},
            collaborationMode={
                "mode": "plan" if permissions == "plan" else "default",
                "settings": {"model": self._model, "reasoning_effort": self._effort},
            },
            additionalContext=self._context(),
            environments=None if self.own_tools else [],  # Where commands run and files are.
        )

    def _context(self) -> Json | None:
        """Unlike `developerInstructions`, this can change when a conversation is resumed."""
        if self.instructions is None:
            return None
        entry = {"kind": "application", "value": self.instructions}
        return {"gateway_instructions": entry} if self.instructions else {}
