"""The turn: a prompt, the text that streams meanwhile, and the response that ends it."""

from dataclasses import dataclass

from gateway.api import CodecState, Notice, Outcome, Said, TextDelta, TurnEnded, Usage, stored
from gateway_acp.wire import Json, Output

#: A longer message is passed on in parts, so that the snapshot stays small.
_MAX_DRAFT = 200_000
_CUT_SHORT = {
    "max_tokens": "The agent stopped at its limit of tokens.",
    "max_turn_requests": "The agent stopped at its limit of steps for one turn.",
    "refusal": "The agent refused to go on.",
}
_INPUT_TOKENS = ("inputTokens", "cachedReadTokens", "cachedWriteTokens")


@stored("prompt unsent compacting cancelled draft message cost_before cost")
@dataclass
class Turns(CodecState):
    prompt: str | None = None
    #: The prompt's content, while it waits for a change of model or mode.
    unsent: list[Json] | None = None
    compacting: bool = False
    cancelled: bool = False
    #: The message being written, and its id if the agent gives one.
    draft: str = ""
    message: str | None = None
    #: The conversation's cost when the turn began and now. Unknown at first, after resuming.
    cost_before: float | None = None
    cost: float | None = None

    def stream(self, text: str, message: str | None) -> Output:
        if message != self.message or len(self.draft) > _MAX_DRAFT:
            yield from self.end_message()
        self.draft, self.message = self.draft + text, message
        yield TextDelta(text)

    def end_message(self) -> Output:
        """Something other than more of the same text has come, so that text is complete."""
        said, self.draft = self.draft, ""
        if said.strip():
            yield Said(said)

    def finish(self, result: Json) -> Output:
        reason = result.get("stopReason")
        if reason == "cancelled":
            yield from self.end("interrupted", usage=result.get("usage"))
        elif reason in _CUT_SHORT and not self.draft.strip():
            yield from self.end("failed", _CUT_SHORT[reason], result.get("usage"))
        else:
            text = "Compacted the conversation." if self.compacting else self.draft
            if self.compacting:  # The agent's text is its summary, which is not for the chat.
                self.draft = ""
            yield from self.end("done", text, result.get("usage"))
            if reason in _CUT_SHORT:
                yield Notice(_CUT_SHORT[reason])

    def end(
        self,
        outcome: Outcome,
        text: str = "",
        usage: Json | None = None,
        *,
        explained: bool = False,
    ) -> Output:
        usage = usage if isinstance(usage, dict) else {}
        cost = (
            0.0 if self.cost is None or self.cost_before is None else self.cost - self.cost_before
        )
        spent = Usage(
            input_tokens=sum(_count(usage.get(key)) for key in _INPUT_TOKENS),
            output_tokens=_count(usage.get("outputTokens")),
            cost_usd=max(cost, 0.0),
        )
        prompts = (self.prompt,) if self.prompt else ()
        self.prompt, self.unsent, self.cost_before = None, None, self.cost
        self.compacting = self.cancelled = False
        yield from self.end_message()
        yield TurnEnded(prompts, text, outcome, spent, explained=explained)


def _count(tokens: object) -> int:
    """A figure of the wrong type must not cost the turn its answer."""
    return tokens if isinstance(tokens, int) else 0
