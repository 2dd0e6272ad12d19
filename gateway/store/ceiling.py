"""The most that a child may do. It is stored with the child, and follows the parent's settings."""

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.base.serial import stored
from gateway.contract.settings import Confinement, Permissions, stricter


@stored(
    "permissions allowed_tools sandbox_grants memory processes saved_rules_of read_only only_tools"
)
@dataclass(frozen=True, slots=True, kw_only=True)
class Ceiling:
    """The defaults limit nothing, as for a session that is no child."""

    permissions: Permissions = "bypass"
    allowed_tools: tuple[str, ...] | None = None  #: Its agent's other rules do not apply.
    sandbox_grants: tuple[str, ...] | None = None  #: With these, it must be confined.
    memory: int | None = None  #: This and the next are the caps of the parent's sandbox.
    processes: int | None = None
    #: Saved rules apply only if this is its own agent and project. If empty, none do.
    saved_rules_of: tuple[str, ...] | None = None
    read_only: bool = False
    only_tools: tuple[str, ...] | None = None  #: Of the gateway's. It then has none of its own.

    def cap(self, permissions: Permissions) -> Permissions:
        return "plan" if self.read_only else stricter(permissions, self.permissions)

    def allowed(self, rules: Iterable[str]) -> tuple[str, ...]:
        """Those of an agent's `allowed_tools` that apply."""
        kept = () if self.read_only else self.allowed_tools
        return tuple(rule for rule in rules if kept is None or rule in kept)

    def admits(self, confine: Confinement | None) -> bool:
        """Whether an agent with this `confine` is at least as confined as the parent."""
        if self.sandbox_grants is None:
            return True
        if confine is None or not confine.grants.issubset(self.sandbox_grants):
            return False
        return _within(confine.memory, self.memory) and _within(confine.processes, self.processes)


def _within(cap: int | None, most: int | None) -> bool:
    return most is None or (cap is not None and cap <= most)
