"""When work is too old to run unasked, and how its chat is asked."""

import math
from dataclasses import dataclass

from gateway.base.markdown import code, shorten
from gateway.base.wording import format_duration
from gateway.contract.messages import Button
from gateway.store.outbox import OutboxMessage

RUNNING, DISCARDED = "Running the old message.", "Discarded."
NOT_THEIRS = "Only its sender, or an admin, can decide this."


@dataclass(frozen=True, slots=True, kw_only=True)
class Staleness:
    after: float = math.inf
    restored_at: float = 0.0  #: When the data last came back from a backup.

    def predates_restore(self, moment: float) -> bool:
        return moment < self.restored_at

    def reason(self, since: float, now: float) -> str | None:
        """Why something that has waited since then is stale, if it is."""
        if self.predates_restore(since):
            return "The gateway was restored from a backup, so this may have run already."
        if now - since > self.after:
            return f"This has been waiting for {format_duration(now - since)}."
        return None


def question(reason: str, text: str, name: str, key: str) -> OutboxMessage:
    """The buttons run /late, with the `name` by which it finds the message."""
    excerpt = code(shorten(text, 200) or "(files)")
    buttons = (Button("Run it", f"/late {name} run"), Button("Discard", f"/late {name} drop"))
    return OutboxMessage(f"{reason} Run it now?\n{excerpt}", (buttons,), key=key)
