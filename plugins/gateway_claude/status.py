"""What Claude Code says of itself: its model, effort, context, skills and MCP servers."""

from dataclasses import dataclass, field

from gateway.api import AgentStatus, CodecState, Skill, stored
from gateway_claude.wire import Json, Output

_TOKENS = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
#: Servers from elsewhere, such as an account's connectors, are often left signed out on purpose.
_OWN_SERVERS = ("user", "project", "local")


@stored(
    "model efforts unconfirmed settings_request window_asked window_known tokens_known broken"
    " model_variable"
)
@dataclass
class Status(CodecState):
    model: str = ""
    efforts: dict[str, list[str]] = field(default_factory=dict)  #: Those of each listed model.
    unconfirmed: int = 0  #: Changes of model or effort. Claude Code answers them in any order.
    #: The number of the latest `get_settings`. The answer to an earlier one is out of date.
    settings_request: int = 0
    window_asked: bool = False
    window_known: bool = False
    tokens_known: bool = False  #: The model has counted them, which beats Claude Code's estimate.
    broken: list[str] = field(default_factory=list)  #: The names of MCP servers.
    model_variable: str = ""  #: ANTHROPIC_MODEL, which outranks the settings' `model`.

    def initialized(self, body: Json) -> AgentStatus:
        self.efforts = {
            model.get("resolvedModel") or model["value"]: levels
            for model in body.get("models", ())
            if (levels := model.get("supportedEffortLevels"))
        }
        skills = _skills(body.get("commands", ()))
        return AgentStatus(efforts=self._offered(), skills=skills, broken_servers={})

    def settings_read(self, body: Json) -> AgentStatus:
        applied, settings = body["applied"], body.get("effective") or {}
        if applied["model"] != self.model:
            self.model, self.window_asked, self.window_known = applied["model"], False, False
        effort = str(applied.get("effort") or "")
        # To `set_model`, "default" is the account's default, whatever the user has configured.
        variable = (settings.get("env") or {}).get("ANTHROPIC_MODEL") or self.model_variable
        default = variable or settings.get("model") or "default"
        return AgentStatus(
            model=self.model, effort=effort, efforts=self._offered(), default_model=default
        )

    def _offered(self) -> tuple[str, ...]:
        """A model that is not listed may take any effort, and `get_settings` tells if it did."""
        every = (effort for efforts in self.efforts.values() for effort in efforts)
        return tuple(self.efforts.get(self.model) or dict.fromkeys(every))

    def replied(self, message: Json) -> Output:
        """Take a message of the main agent. One that Claude Code made up counts no tokens."""
        usage = message.get("usage") or {}
        if tokens := sum(usage.get(key) or 0 for key in _TOKENS):
            self.tokens_known = True
            yield AgentStatus(model=message.get("model"), context_tokens=tokens)

    def measured(self, usage: Json) -> AgentStatus:
        """Take the answer to `get_context_usage`, whose window is the one that /context shows."""
        self.window_known = True
        tokens = None if self.tokens_known else int(usage["totalTokens"])
        # Until the first call to the model, the window that it will get has a key of its own.
        window = usage.get("autoWindowAhead") or usage["maxTokens"]
        return AgentStatus(context_tokens=tokens, context_window=int(window))

    def turn_ending(self, result: Json) -> Output:
        """Until the window in use is known, the most that the model can take stands in for it."""
        usage = (result.get("modelUsage") or {}).get(self.model) or {}
        if not self.window_known and (window := usage.get("contextWindow")):
            yield AgentStatus(context_window=window)

    def servers_changed(self, servers: list[Json]) -> bool:
        before, self.broken = self.broken, list(broken_servers(servers))
        return self.broken != before


def broken_servers(servers: list[Json]) -> dict[str, str]:
    broken = {}
    for server in servers:
        if server["status"] == "failed":
            broken[server["name"]] = str(server.get("error") or "")
        elif server["status"] == "needs-auth" and server.get("source") in _OWN_SERVERS:
            broken[server["name"]] = "Sign in to it with /mcp, at the terminal."
    return broken


def _skills(commands: list[Json]) -> tuple[Skill, ...]:
    if not any(command.get("builtin") for command in commands):
        return ()  # This version does not say which commands are its own.
    return tuple(
        Skill(c["name"], c.get("description", "").removesuffix(c.get("descriptionEnding", "")))
        for c in commands
        if not c.get("builtin")
    )
