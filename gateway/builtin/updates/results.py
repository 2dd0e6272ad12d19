"""What a check and an update come to. Their words are the same in a chat as in a terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Check:
    name: str
    installed: str | None
    latest: str | None
    available: bool
    problem: str | None  #: Why a version is unknown, or why it cannot be updated from here.

    @property
    def verdict(self) -> str:
        if self.available:
            return " ".join(filter(None, [f"{self.latest} is available.", self.problem]))
        if self.installed and self.latest:
            return "Up to date."
        return self.problem or "Only its own updater can tell whether there is a newer one."


@dataclass(frozen=True)
class Outcome:
    name: str
    before: str
    after: str | None
    changed: bool
    restarting: bool = False  #: Set by a gateway that has updated itself.
    output: str | None = None  #: What the updater said, if it ran and brought no new version.
    others: Sequence[str] = ()  #: The summary for each further machine that has the program.

    @property
    def summary(self) -> str:
        """One line, and under it any `output` and the `others`."""
        said = f" Its updater said:\n{self.output}" if self.output else ""
        return "\n".join([self._verdict + said, *self.others])

    def redacted(self, redact: Callable[[str], str]) -> "Outcome":
        output, others = self.output and redact(self.output), tuple(map(redact, self.others))
        return replace(self, output=output, others=others)

    @property
    def _verdict(self) -> str:
        name, before = self.name, self.before
        if not self.after:
            return f"{name} was at {before}. Its updater has run, and it now reports no version."
        if not self.changed:
            return f"{name} stays at {before}: nothing newer was installed."
        updated = f"Updated {name} from {before} to {self.after}."
        if self.restarting:
            return f"{updated} It restarts now, and work in flight carries on."
        return f"{updated} It is used from its next start."
