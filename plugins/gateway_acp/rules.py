"""What may happen without asking. These rules answer the agent's requests before a person does."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from gateway.api import Permissions, covers_command

#: The entry of `allowed_tools` that covers each kind of call.
_RULE_FOR = {
    **dict.fromkeys(("edit", "delete", "move"), "Edit"),
    **dict.fromkeys(("read", "search"), "Read"),
    "fetch": "WebFetch",
}
_SHELL_RULE = re.compile(r"Bash(?:\((.*)\))?", re.DOTALL)
_WILDCARDS = (":*", " *")
#: An edit of one of these, or below one, can run a command later.
_POTENT = re.compile(r"\.(git|claude|codex|gemini|opencode)|opencode\.jsonc?", re.IGNORECASE)


@dataclass(frozen=True)
class Wish:
    """What the agent asks to do."""

    kind: str
    command: str | None
    paths: Sequence[str]
    folder: str = "."


@dataclass
class Rules:
    permissions: Permissions = "ask"
    allowed: list[str] = field(default_factory=list)
    workspace: str = "/"
    protected: list[str] = field(default_factory=list)
    readable: list[str] = field(default_factory=list)

    def judge(self, wish: Wish) -> Literal["allow", "deny", "protected", "ask"]:
        rule = _RULE_FOR.get(wish.kind)
        if any(self._within(path, self.protected) for path in wish.paths):
            return "protected"
        if self.permissions == "bypass":
            return "allow"
        if wish.kind == "execute":
            covered = any(covers_command(entry, self._command(wish)) for entry in self.allowed)
        elif rule == "Edit":
            if self.permissions == "plan":
                return "deny"
            wanted = self.permissions == "accept-edits" or {rule, "Write"} & {*self.allowed}
            covered = bool(wanted) and self._ordinary(wish.paths)
        elif (
            rule == "Read"
            and wish.paths
            and all(self._within(p, self.readable) for p in wish.paths)
        ):
            covered = True
        else:
            covered = rule in self.allowed
        return "allow" if covered else "ask"

    def grant(self, wish: Wish) -> tuple[str, str] | None:
        """The rule that "Allow for session" would add, and what it means."""
        match _RULE_FOR.get(wish.kind):
            case "Edit" if self._ordinary(wish.paths):
                return "Edit", "all edits in the workspace"
            case "WebFetch":
                return "WebFetch", "fetching any web page"
        command = self._command(wish)
        if command and command != "*" and not command.endswith(_WILDCARDS):
            return f"Bash({command})", "this exact command"
        return None

    def _command(self, wish: Wish) -> str | None:
        """In another folder the same words may run something else, so no rule can name them."""
        here = PurePath(self.workspace, wish.folder) == PurePath(self.workspace)
        return wish.command if here else None

    def _ordinary(self, paths: Sequence[str]) -> bool:
        """Whether these are all plain files of the workspace, and not git's or an agent's setup."""
        return bool(paths) and all(
            path.is_relative_to(self.workspace)
            and not any(map(_POTENT.fullmatch, path.relative_to(self.workspace).parts))
            for path in map(self._absolute, paths)
        )

    def _within(self, path: str, folders: Iterable[str]) -> bool:
        return any(map(self._absolute(path).is_relative_to, folders))

    def _absolute(self, path: str) -> PurePath:
        return PurePath("/", os.path.normpath(PurePath(self.workspace, path)).lstrip("/"))


def without_effect(rules: Iterable[str]) -> list[str]:
    known = {*_RULE_FOR.values(), "Write"}
    return [
        rule
        for rule in rules
        if not (rule in known or rule.startswith("mcp__gateway") or _SHELL_RULE.fullmatch(rule))
    ]
