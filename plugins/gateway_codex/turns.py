"""Which prompts belong to which turn, and how each turn ended."""

import contextlib
import json
import re
from dataclasses import dataclass, field

from gateway.api import (
    CodecState,
    Outcome,
    PromptsDropped,
    Retrying,
    SignedOut,
    TurnEnded,
    TurnStarted,
    Usage,
    stored,
)
from gateway_codex.installation import sign_in
from gateway_codex.wire import Json, Output

_ATTEMPT = re.compile(r"(\d+)/(\d+)")
_THREADS_KEPT = 20
_SIGNED_OUT = (
    "Codex's login is missing or has expired. An admin can renew it with /login, in a private "
    "chat.\n\nWithout the chat: "
)
_ADVICE = {
    "contextWindowExceeded": "Try /compact, or begin afresh with /new.",
    "modelNotFound": "Choose another with /model.",
    "usageLimitExceeded": "Wait for the limit to reset, or try another model with /model.",
}


@stored("sent joined open running last answer retries input_tokens output_tokens totals confined")
@dataclass
class Turns(CodecState):
    """A prompt goes from `sent` to `joined`, and leaves with its turn or by being dropped.

    The chat's turn is `open` from Codex's `turn/started` on, and stays so while a plan awaits
    its approval, although Codex's own turn has then ended.
    """

    #: Each prompt that Codex has not begun on, with the turn that it has been accepted for.
    sent: dict[str, str | None] = field(default_factory=dict)
    joined: list[str] = field(default_factory=list)
    open: bool = False
    running: str | None = None  #: The id of Codex's turn that is under way.
    last: str | None = None  #: The id of the one before.
    answer: str = ""
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    #: The tokens that the conversation and each sub-agent have used in all.
    totals: dict[str, int] = field(default_factory=dict)
    confined: bool = False

    def started(self, turn: str) -> Output:
        self.running = turn
        yield from self.join(next(iter(self.sent), None))

    def join(self, prompt: str | None) -> Output:
        if prompt in self.sent:
            del self.sent[prompt]
            self.joined.append(prompt)
            yield TurnStarted((prompt,))
        elif not self.open:
            yield TurnStarted()
        self.open = True

    def accepted(self, prompt: str, turn: str) -> Output:
        if prompt in self.sent:
            self.sent[prompt] = turn
            yield from self._drop_forgotten()

    def refused(self, prompt: str, why: str, advice: str = "") -> Output:
        if not self.running:
            yield from self.join(prompt)
            yield self._failure(why, advice)
        elif prompt in self.sent:
            del self.sent[prompt]
            yield PromptsDropped((prompt,))

    def count_tokens(self, thread: str, usage: Json, *, current: bool) -> None:
        """Count a call to the model. Codex also repeats old figures, as on resuming."""
        before, self.totals[thread] = self.totals.pop(thread, 0), usage["total"]["totalTokens"]
        self.totals = dict([*self.totals.items()][-_THREADS_KEPT:])
        if current and before != self.totals[thread]:
            self.input_tokens += usage["last"]["inputTokens"]
            self.output_tokens += usage["last"]["outputTokens"]

    def retrying(self, error: Json) -> Retrying:
        self.retries += 1
        counted = _ATTEMPT.search(error["message"])
        reason = error.get("additionalDetails") or error["message"]
        if counted:
            return Retrying(int(counted[1]), int(counted[2]), reason)
        return Retrying(self.retries, None, reason)

    def completed(self) -> Output:
        self.last, self.running = self.running, None
        yield from self._drop_forgotten()

    def end(self, outcome: Outcome, text: str = "", *, explained: bool = False) -> TurnEnded:
        usage = Usage(self.input_tokens, self.output_tokens)
        ended = TurnEnded(tuple(self.joined), text, outcome, usage, explained=explained)
        self.joined, self.open, self.answer = [], False, ""
        self.retries = self.input_tokens = self.output_tokens = 0
        return ended

    def fail(self, error: Json | None) -> Output:
        error = error or {"message": "Codex gave no reason."}
        message = _in_words(str(error["message"]))
        advice = _advice(message, str(error.get("codexErrorInfo")))
        if advice == _SIGNED_OUT:
            advice += sign_in(confined=self.confined)
            yield SignedOut()
        yield self._failure(message, advice)

    def _failure(self, why: str, advice: str) -> TurnEnded:
        return self.end("failed", f"{why}\n\n{advice}".strip(), explained=bool(advice))

    def _drop_forgotten(self) -> Output:
        """Codex forgets a prompt if the turn that it was to steer ends before taking it up."""
        if forgotten := tuple(p for p, turn in self.sent.items() if turn and turn == self.last):
            self.sent = {p: turn for p, turn in self.sent.items() if p not in forgotten}
            yield PromptsDropped(forgotten)


def _in_words(message: str) -> str:
    """For a request that the API refuses, Codex passes on the body of the response."""
    with contextlib.suppress(ValueError):
        match json.loads(message):
            case {"error": {"message": str(words)}} | {"detail": str(words)} if words:
                return words
    return message


def _advice(message: str, kind: str) -> str:
    if kind == "unauthorized" or "401" in kind:
        return _SIGNED_OUT
    if message.startswith("Invalid image"):
        return "Codex sends that picture again with every later message, so begin afresh with /new."
    return _ADVICE.get(kind, "")
