"""The conversation, and the settings that go with each message to it."""

from dataclasses import dataclass, field

from gateway.api import Permissions, Write
from gateway_codex import wire
from gateway_codex.wire import Json


@dataclass
class Thread:
    id: str = ""
    #: The opening requests that have no answer yet.
    awaited: list[str] = field(default_factory=lambda: ["config/read", "model/list", "thread"])
    models: list[str] = field(default_factory=list)
    model: str | None = None
    #: The default of the config file, of Codex, and the conversation's last model.
    configured: str | None = None
    recommended: str | None = None
    inherited: str = ""
    effort: str | None = None
    #: None once Codex has them.
    instructions: str | None = None
    sandboxed: bool = False

    def learn(self, result: Json) -> None:
        """Take the answer to `config/read` or to `model/list`."""
        if config := result.get("config"):
            self.configured, self.effort = config.get("model"), config.get("model_reasoning_effort")
        for model in result.get("data", ()):
            self.models.append(model["model"])
            if model.get("isDefault"):
                self.recommended = model["model"]

    def opened(self, result: Json) -> None:
        self.id, self.inherited = result["thread"]["id"], result["model"]

    def send(self, prompt: str, content: list[Json], permissions: Permissions) -> Write:
        """Start a turn, or steer the one that is running. Codex decides which, so nothing races."""
        if permissions == "bypass":
            approval, sandbox = "never", "dangerFullAccess"
        elif self.sandboxed:
            approval, sandbox = "on-request", "readOnly"
        else:  # In a sandbox, an approved command that hits its walls would be run a second time.
            approval, sandbox = "untrusted", "dangerFullAccess"
        model = self.model or self.configured or self.recommended or self.inherited
        return wire.request(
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
