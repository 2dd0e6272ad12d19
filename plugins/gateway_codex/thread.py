"""The conversation, and the settings that go with each message to it."""

from dataclasses import dataclass, field

from gateway.api import CodecState, Permissions, Write, jsonrpc, stored
from gateway_codex.wire import Json

#: Under the policy "never", Codex would decline MCP servers' questions without a word.
_ONLY_ELICITATIONS = {
    "granular": dict.fromkeys(
        ("sandbox_approval", "rules", "skill_approval", "request_permissions"), False
    )
    | {"mcp_elicitations": True}
}


@stored(
    "id awaited models model effort instructions sandboxed forked approvals_limited"
    " bypass_forbidden longest_poll",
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
    effort: str | None = None
    #: The gateway's instructions, or None once Codex has them.
    instructions: str | None = None
    sandboxed: bool = False
    forked: bool = False
    approvals_limited: bool = False  #: An administrator lists the approval policies to be used.
    bypass_forbidden: bool = False
    #: For how many seconds at a time the model can wait for a command that it has left running.
    longest_poll: float = 300.0

    def read_settings(self, result: Json) -> None:
        """Take the answer to `config/read` or to `model/list`."""
        if config := result.get("config"):
            self.configured_model = config.get("model")
            self.effort = config.get("model_reasoning_effort")
            if milliseconds := config.get("background_terminal_max_timeout"):
                self.longest_poll = milliseconds / 1000
        for model in result.get("data", ()):
            self.models.append(model["model"])
            if model.get("isDefault"):
                self.recommended_model = model["model"]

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
        model = self.model or self.configured_model or self.recommended_model or self.last_model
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
                "settings": {"model": model, "reasoning_effort": self.effort},
            },
            additionalContext=self._context(),
        )

    def _context(self) -> Json | None:
        """Unlike `developerInstructions`, this can change when a conversation is resumed."""
        if self.instructions is None:
            return None
        entry = {"kind": "application", "value": self.instructions}
        return {"gateway_instructions": entry} if self.instructions else {}
