"""What the user's own hooks say, and why one of them ended a turn."""

from dataclasses import dataclass, field

from gateway.api import CodecState, Notice, TurnExtended, escape, shorten, stored
from gateway_codex.wire import Json, Output

_TEXT_LIMIT = 1500
_MESSAGES_KEPT = 20
#: If one of these hooks blocks, the model is told why and carries on.
_TOLD_TO_THE_MODEL = ("preToolUse", "permissionRequest", "postToolUse", "subagentStop")


@stored("told objection failed")
@dataclass
class Hooks(CodecState):
    """What has been heard from hooks during this turn."""

    told: list[str] = field(default_factory=list)  #: The messages that the chat has.
    #: The words for a hook that said stop. Only what follows shows whether Codex did stop.
    objection: str = ""
    #: The events at which a hook's failure has been told. Only this outlasts the turn.
    failed: list[str] = field(default_factory=list)

    def completed(self, run: Json) -> Output:
        event, status = run["eventName"], run["status"]
        name = f"The {event[0].upper()}{event[1:]} hook"
        if message := _text(run, "warning"):
            yield from self._tell(f"{name} says: {message}")
        if (event, status) == ("stop", "blocked"):
            yield TurnExtended()
        elif status == "stopped" or (status == "blocked" and event not in _TOLD_TO_THE_MODEL):
            yield from self.carried_on()
            reason = _text(run, "stop", "feedback")
            objection = f"{name} said stop" + (f": {reason}" if reason else ", and gave no reason.")
            if event == "stop":  # The answer is complete.
                yield from self._tell(f"⚠️ {objection}")
            else:
                self.objection = objection
        elif status == "failed" and event not in self.failed:
            self.failed = [*self.failed, event]
            yield from self._tell(f"⚠️ {name} failed: {_text(run, 'error')}".removesuffix(": "))

    def carried_on(self) -> Output:
        """The turn went on in spite of any objection, which is then only a notice."""
        if objection := self.objection:
            self.objection = ""
            yield from self._tell(f"⚠️ {objection}")

    def _tell(self, message: str) -> Output:
        """A hook may say the same at every tool call, and once a turn is enough."""
        if message not in self.told:
            self.told = [*self.told[-_MESSAGES_KEPT:], message]
            yield Notice(escape(message), silent=True)


def _text(run: Json, *kinds: str) -> str:
    texts = (entry["text"].strip() for entry in run["entries"] if entry["kind"] in kinds)
    return shorten("\n".join(texts), _TEXT_LIMIT)
