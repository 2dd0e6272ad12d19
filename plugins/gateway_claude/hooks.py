"""What the user's own hooks say, and why one of them ended a turn."""

import json
from dataclasses import dataclass, field

from gateway.api import CodecState, Notice, escape, shorten, stored
from gateway_claude.wire import Json, Output

_BLOCKING_EXIT = 2
_TEXT_LIMIT = 1500
_MESSAGES_KEPT = 20
#: The values of a result's `terminal_reason` that mean a hook.
_ENDINGS = ("hook_stopped", "stop_hook_prevented")


@stored("told stopped blocked refusal failed")
@dataclass
class Hooks(CodecState):
    """What has been heard from hooks during this turn."""

    told: list[str] = field(default_factory=list)  #: The messages that the chat has.
    stopped: str = ""  #: The words for a hook that demanded the turn's end.
    #: The same for the latest hook that blocked something, which ends the turn only in some cases.
    blocked: str = ""
    refusal: str = ""  #: The same for a hook that refused a prompt.
    #: The events at which a hook's failure has been told. Only this outlasts the turn.
    failed: list[str] = field(default_factory=list)

    def responded(self, line: Json) -> Output:
        """Take a hook's raw output. Claude Code itself passes on only some of it."""
        said, name = _object(line.get("stdout") or ""), line["hook_name"]
        stops = said.get("continue") is False
        blocks = said.get("decision") == "block" or line.get("exit_code") == _BLOCKING_EXIT
        if line["hook_event"] == "UserPromptSubmit" and (stops or blocks):
            return  # `informed` gets all of it.
        if message := said.get("systemMessage"):
            yield from self._tell(f"The {name} hook says: ", str(message))
        ended = f"The {name} hook ended the turn"
        match said:
            case {"continue": False} if line["hook_event"] != "SessionStart":
                self.stopped = _words(ended, said.get("stopReason"))
            case {"hookSpecificOutput": {"decision": {"interrupt": True} as decision}}:
                self.stopped = _words(ended, decision.get("message"))
            case _ if blocks:
                self.blocked = _words(ended, said.get("reason") or line.get("stderr"))
            case _ if line.get("outcome") == "error" and line["hook_event"] not in self.failed:
                self.failed = [*self.failed, line["hook_event"]]
                yield from self._tell("⚠️ ", _words(f"The {name} hook failed", line.get("stderr")))

    def informed(self, line: Json) -> Output:
        """Take a line that Claude Code would show at the terminal."""
        content = line["content"].strip()
        if line.get("prevent_continuation"):
            reason = (line.get("prompt_submit_outcome") or {}).get("reason") or content
            self.refusal = _words("A hook kept a message from the agent", reason)
        elif line.get("level") != "info":
            # A hook's message comes a second time, with "NAME says: " in front of each line.
            first = content.partition("\n")[0]
            repeated = first.partition(" says: ")[2].strip()[:_TEXT_LIMIT]
            if not (repeated and any(repeated in told for told in self.told)):
                yield from self._tell("", content)

    def ending(self, result: Json) -> str:
        """The words for the hook that ended this turn, if one did."""
        reason = str(result.get("terminal_reason"))
        if reason in _ENDINGS:
            return self.stopped or self.blocked or "A hook ended the turn, and gave no reason."
        if reason == "tool_deferred":
            return "A hook ended the turn: it put off a tool call, which has not run."
        if reason.startswith("aborted"):
            return self.stopped
        return "" if result.get("num_turns") else self.refusal

    def _tell(self, source: str, message: str) -> Output:
        """A hook may say the same at every tool call, and once a turn is enough."""
        if (kept := message.strip()[:_TEXT_LIMIT]) and kept not in self.told:
            self.told = [*self.told[-_MESSAGES_KEPT:], kept]
            yield Notice(escape(source + shorten(message.strip(), _TEXT_LIMIT)), silent=True)


def _words(what: str, reason: object) -> str:
    why = shorten(str(reason or "").strip(), _TEXT_LIMIT)
    return f"{what}: {why}" if why else f"{what}, and gave no reason."


def _object(output: str) -> Json:
    """A hook may print JSON, or anything else."""
    try:
        value = json.loads(output)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
