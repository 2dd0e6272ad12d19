"""Which prompts belong to which turn, and how each turn ended."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gateway.api import (
    CodecState,
    Notice,
    Outcome,
    PromptsDropped,
    Retrying,
    SignedOut,
    TurnEnded,
    TurnStarted,
    Usage,
    escape,
    stored,
)
from gateway_claude import auto_mode, context
from gateway_claude.hooks import Hooks
from gateway_claude.installation import sign_in
from gateway_claude.wire import Json, Output

_SIGNED_OUT = (
    "Claude Code's login is missing or has expired. An admin can renew it with /login, in a "
    "private chat.\n\nWithout the chat: "
)
_LOGIN_ERROR = "authentication_failed"
_TOO_LONG = "Try /compact, or begin afresh with /new."
_NO_MODEL = "Choose another with /model."
_COMMANDS_DONE = {"compact": "Compacted the conversation.", "clear": "Began a new conversation."}
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


@stored("queued joined running signed_out printed compacted hooks confined")
@dataclass
class Turns(CodecState):
    """A prompt goes from `queued` to `joined`, and leaves with its turn or by being dropped."""

    queued: list[str] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)
    running: bool = False
    #: The API has refused the login during this turn.
    signed_out: bool = False
    #: What a local command printed. If the command failed, its result is empty yet a success.
    printed: str = ""
    #: After a compaction, what earlier commands printed is replayed.
    compacted: bool = False
    hooks: Hooks = field(default_factory=Hooks)
    confined: bool = False

    @property
    def _signed_out_advice(self) -> str:
        if self.confined:
            return _SIGNED_OUT + sign_in("gateway shell claude")
        return f"{_SIGNED_OUT}{sign_in('claude')} `gateway agents` shows where that program is."

    def begin(self, prompts: Iterable[str] = ()) -> Output:
        """Have a turn running, with those of `prompts` in it that were still queued."""
        joining = tuple(prompt for prompt in dict.fromkeys(prompts) if prompt in self.queued)
        self.queued = [prompt for prompt in self.queued if prompt not in joining]
        self.joined += joining
        if joining or not self.running:
            self.running = True
            yield TurnStarted(joining)

    def lifecycle(self, prompt: str, state: str) -> Output:
        if prompt not in self.queued or state == "queued":
            return
        if state == "started":
            yield from self.begin([prompt])
        else:
            self.queued.remove(prompt)
            yield PromptsDropped((prompt,))

    def retry(self, line: Json) -> Output:
        status, error = line.get("error_status"), line.get("error") or "unknown"
        reason = "no response" if error == "unknown" and not status else error.replace("_", " ")
        attempt, limit = line["attempt"], line.get("max_retries")
        yield Retrying(attempt, limit, f"{reason} (HTTP {status})" if status else reason)
        # The retries take three minutes, and a person should not wait for them to learn why.
        if (status == 401 or error == _LOGIN_ERROR) and not self.signed_out:
            self.signed_out = True
            yield SignedOut()
            yield Notice(self._signed_out_advice)

    def api_error(self, line: Json) -> None:
        self.signed_out = line.get("error") == _LOGIN_ERROR

    def result(self, line: Json) -> Output:
        prompts = line.get("user_message_uuids") or ()
        outcome, text = self._outcome(line)
        by_hook, refusal = self.hooks.ending(line), self.hooks.refusal
        advice = self._advice(line) if outcome == "failed" else ""
        # A Stop hook runs when the answer is complete, so that turn has not failed.
        if by_hook and not (text and line.get("terminal_reason") == "stop_hook_prevented"):
            outcome, text = "failed", by_hook
        elif advice:
            text = f"{text}\n\n{advice}"
        if self.joined and not (prompts or text or line.get("num_turns") or outcome != "done"):
            return  # This result is for a task's notification. The prompts' own is to come.
        usage = _usage(line)
        yield from self.begin(prompts)
        if advice == self._signed_out_advice:
            yield SignedOut()
        explained = any(told.startswith("Auto mode") for told in self.hooks.told)
        if auto_mode.left_calls_unchecked(line) and not explained:
            yield Notice(auto_mode.UNCHECKED)
        yield self._end(text, outcome, usage, explained=bool(by_hook or advice))
        yield from (Notice(f"⚠️ {escape(why)}") for why in (refusal, by_hook) if why not in text)

    def idle(self) -> Output:
        """The agent is idle, so a turn that is still open will get no result."""
        if self.running:
            yield self._end("", "interrupted", Usage())

    def _end(self, text: str, outcome: Outcome, usage: Usage, explained: bool = False) -> TurnEnded:
        prompts = tuple(self.joined)
        self.joined, self.running, self.signed_out, self.printed = [], False, False, ""
        self.compacted, self.hooks = False, Hooks(failed=self.hooks.failed)
        return TurnEnded(prompts, text, outcome, usage, explained=explained)

    def _advice(self, line: Json) -> str:
        if self.signed_out or line.get("api_error_status") == 401:
            return self._signed_out_advice
        if line.get("terminal_reason") in ("prompt_too_long", "blocking_limit"):
            return _TOO_LONG
        return _NO_MODEL if line.get("api_error_status") == 404 else ""

    def _outcome(self, line: Json) -> tuple[Outcome, str]:
        text = str(line.get("result") or "")
        if str(line.get("terminal_reason")).startswith("aborted"):
            return "interrupted", ""
        # The subtype is "success" even when the API has failed.
        if line.get("is_error") and not auto_mode.left_calls_unchecked(line):
            return "failed", text or errors(line)
        if not text and (command := line.get("local_command")):
            printed = "" if self.compacted else self.printed
            text = printed or _COMMANDS_DONE.get(command, f"Ran /{command}.")
        return "done", context.shortened(text) if line.get("local_command") == "context" else text


def errors(result: Json) -> str:
    """What a failed result says went wrong."""
    return "\n".join(map(str, result.get("errors") or ())) or "Claude Code gave no reason."


def _usage(result: Json) -> Usage:
    # total_cost_usd will not do: it counts from the conversation's start, even across a resume.
    models = (result.get("model_usage_since_last_result") or {}).values()
    return Usage(
        input_tokens=sum(model.get(key) or 0 for model in models for key in _INPUT_TOKENS),
        output_tokens=sum(model.get("outputTokens") or 0 for model in models),
        cost_usd=float(sum(model.get("costUSD") or 0 for model in models)),
    )
