"""What may happen without asking. Codex asks about everything, and these rules answer first."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from gateway.api import Permissions, covers_command

EDITS = "Edit"
_SHELL_RULE = re.compile(r"Bash(?:\((.*)\))?", re.DOTALL)
_WILDCARDS = (":*", " *")
#: An edit in one of these can run a command later.
_POTENT_FOLDERS = {".git", ".codex", ".agents"}


@dataclass
class Rules:
    permissions: Permissions = "ask"
    allowed: list[str] = field(default_factory=list)
    workspace: str = "/"
    protected: list[str] = field(default_factory=list)

    def allow_command(self, command: str, folder: str) -> bool:
        """In another folder the same words may run something else, so no rule can name them."""
        named = command if self.is_workspace(folder) else None
        return any(covers_command(rule, named) for rule in self.allowed)

    def is_workspace(self, folder: str) -> bool:
        return PurePath(self.workspace, folder) == PurePath(self.workspace)

    def allow_tool(self, server: str, tool: str) -> bool:
        names = (f"mcp__{server}", f"mcp__{server}__*", f"mcp__{server}__{tool}")
        return any(name in self.allowed for name in names)

    def allow_edit(self, paths: Sequence[str]) -> bool:
        wanted = self.permissions == "accept-edits" or not {EDITS, "Write"}.isdisjoint(self.allowed)
        return wanted and self.ordinary(paths)

    def ordinary(self, paths: Sequence[str]) -> bool:
        """Whether these are all plain files of the workspace."""
        return bool(paths) and all(
            path.is_relative_to(self.workspace)
            and _POTENT_FOLDERS.isdisjoint(
                part.lower() for part in path.relative_to(self.workspace).parts
            )
            for path in map(self._absolute, paths)
        )

    def protect(self, paths: Iterable[str]) -> bool:
        return any(
            path.is_relative_to(protected)
            for path in map(self._absolute, paths)
            for protected in self.protected
        )

    def _absolute(self, path: str) -> PurePath:
        return PurePath("/", os.path.normpath(PurePath(self.workspace, path)).lstrip("/"))


def exactly(command: str) -> str | None:
    """The rule for this command alone. One that ends like a wildcard has none."""
    return None if command == "*" or command.endswith(_WILDCARDS) else f"Bash({command})"


def without_effect(rules: Iterable[str]) -> list[str]:
    return [
        rule
        for rule in rules
        if not (rule in (EDITS, "Write") or rule.startswith("mcp__") or _SHELL_RULE.fullmatch(rule))
    ]
