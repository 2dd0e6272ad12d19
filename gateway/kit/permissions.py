"""What an agent may do without asking, for a backend that answers its agent's requests itself."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import ClassVar, Literal, Self

from gateway.base.serial import stored
from gateway.contract.agent_events import LastingRule, ModeChanged
from gateway.contract.agent_requests import Answer
from gateway.contract.backend import Launch
from gateway.contract.settings import Permissions, is_looser
from gateway.kit import lasting_rules, plain_reads
from gateway.kit.codecs import CodecState
from gateway.kit.shell_rules import covers_command, exact_rule, is_shell_rule

#: The name of the MCP server under which agents know the gateway's own tools.
MCP_SERVER = "gateway"

#: The entries of `allowed_tools` that cover every call of a kind.
_RULES_FOR = {"edit": ("Edit", "Write"), "read": ("Read",), "fetch": ("WebFetch",)}


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `PermissionRules` makes of a call. The other fields are those of its `Asked`."""

    #: "protected" is a denial because of a protected path, of which the chat should be told.
    action: Literal["allow", "ask", "deny", "protected"]
    scope: str | None = None  #: What "Allow for session" would allow; None if it is not on offer.
    rules: tuple[str, ...] = ()  #: To add to `PermissionRules.allowed` if that is chosen.
    lasting: tuple[LastingRule, ...] = ()


@stored("permissions allowed workspace protected readable setup_folders")
@dataclass
class PermissionRules(CodecState):
    """A session's mode and `allowed_tools`, which answer an agent before a person is asked.

    It does no I/O, so paths are judged as they are written, without following symbolic links.
    """

    #: Files and folders, at any depth and in any case, through which an edit can have git or an
    #: agent run a command later. Neither "accept-edits" nor the rule `Edit` covers them.
    SETUP_NAMES: ClassVar[tuple[str, ...]] = (
        # Git, and the managers of its hooks.
        *(".git", ".gitconfig", ".gitmodules", ".config/git", ".githooks", ".husky"),
        *(".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook"),
        # Agents' settings, hooks, plugins, skills and MCP servers.
        *(".agents", ".mcp.json", ".claude", ".claude.json", ".codex", ".gemini"),
        *(".opencode", ".config/opencode", "opencode.json", "opencode.jsonc", ".cursor", ".vscode"),
    )

    permissions: Permissions = "ask"  #: The mode, which a codec changes on `SetPermissions`.
    allowed: list[str] = field(default_factory=list)  #: The entries of `allowed_tools`.
    workspace: str = "/"  #: Where relative paths start.
    protected: list[str] = field(default_factory=list)  #: Paths that are denied in every mode.
    readable: list[str] = field(default_factory=list)  #: Folders that are read without asking.
    #: Folders of the workspace that count as `SETUP_NAMES` do, whatever they are called.
    setup_folders: list[str] = field(default_factory=list)

    @classmethod
    def for_launch(cls, launch: Launch, home: PurePath | None = None) -> Self:
        """The rules of a new process. `home` is the folder with the agent's own settings."""
        rules = cls(
            launch.agent.permissions,
            list(launch.agent.allowed_tools),
            os.path.normpath(launch.agent.workspace),
            list(map(str, launch.protected)),
            list(map(str, launch.readable)),
        )
        if home and PurePath(rules.workspace) in (folder := rules._absolute(str(home))).parents:
            rules.setup_folders.append(str(folder))
        return rules

    def judge(
        self,
        kind: Literal["command", "edit", "read", "fetch", "other"],
        *,
        paths: Sequence[str] = (),
        command: str | None = None,
        folder: str = ".",
    ) -> Verdict:
        """Decide on a call that touches `paths`. A `command` is a shell line to run in `folder`."""
        if any(self._within(path, self.protected) for path in paths):
            return Verdict("protected")
        if self.permissions == "bypass":
            return Verdict("allow")
        match kind:
            case "command":
                # In another folder the same words may run something else, so no rule names them.
                verdict = self._judge_command(command if self.is_workspace(folder) else None)
                if command and verdict.action == "ask":
                    lasting = lasting_rules.for_command(command, self.workspace, folder)
                    return replace(verdict, lasting=lasting)
                return verdict
            case "edit":
                return self._judge_edit(paths)
            case "read" if paths and all(self._within(path, self.readable) for path in paths):
                return Verdict("allow")
            case "read" | "fetch" if self._has_rule_for(kind):
                return Verdict("allow")
            case "fetch":
                return _offer("WebFetch", "fetching any web page")
        return Verdict("ask")

    def judge_mcp_tool(self, server: str, tool: str) -> Verdict:
        """Decide on a call to a tool of an MCP server."""
        covered = any(covers_mcp_tool(rule, server, tool) for rule in self.allowed)
        if covered or self.permissions == "bypass":
            return Verdict("allow")
        return _offer(mcp_rule(server, tool), f"every use of {tool}")

    def reads(self, command: str, folder: str = ".") -> tuple[str, ...]:
        """`Asked.reads` for a shell line. Empty unless it only reads, in the workspace."""
        if (read := plain_reads.paths_read(command)) is None or "\0" in folder or "*" in folder:
            return ()
        # Not normalized: after a link, ".." does not lead back.
        patterns = [str(PurePath(self.workspace, folder, path)) for path in (".", *read)]
        for pattern in patterns:
            path = self._absolute(pattern.removesuffix(plain_reads.BELOW))
            below = pattern.endswith(plain_reads.BELOW)
            if (
                not self._within(pattern, [self.workspace, *self.readable])
                or self._within(pattern, self.protected)
                or (below and any(self._within(each, [str(path)]) for each in self.protected))
            ):
                return ()
        return tuple(dict.fromkeys(patterns))

    def approve_plan(self, answer: Answer) -> Iterator[ModeChanged]:
        """Go on in the mode that the approval of a plan asks for, unless this one is looser."""
        wanted: Permissions = "accept-edits" if answer.accept_edits else "ask"
        if is_looser(wanted, self.permissions):
            self.permissions = wanted
            yield ModeChanged(wanted)

    def is_workspace(self, folder: str) -> bool:
        """Whether a folder is the workspace itself, and not one below or outside it."""
        return PurePath(self.workspace, folder) == PurePath(self.workspace)

    def without_effect(self, *judged: Literal["edit", "read", "fetch", "mcp"]) -> list[str]:
        """The entries of `allowed` that mean nothing if only these kinds of call are judged.

        Rules for commands and for the gateway's tools always count: the gateway applies them too.
        """
        names = {rule for kind in judged for rule in _RULES_FOR.get(kind, ())}
        servers = "mcp__" if "mcp" in judged else f"mcp__{MCP_SERVER}"
        return [
            rule
            for rule in self.allowed
            if not (rule in names or rule.startswith(servers) or is_shell_rule(rule))
        ]

    def _judge_command(self, command: str | None) -> Verdict:
        if any(covers_command(rule, command) for rule in self.allowed):
            return Verdict("allow")
        if command and (rule := exact_rule(command)):
            return Verdict("ask", "this exact command", (rule,))
        return Verdict("ask")

    def _judge_edit(self, paths: Sequence[str]) -> Verdict:
        if self.permissions == "plan":
            return Verdict("deny")
        if not (paths and all(map(self._is_ordinary, paths))):
            return Verdict("ask")
        if self.permissions == "accept-edits" or self._has_rule_for("edit"):
            return Verdict("allow")
        return _offer("Edit", "all edits in the workspace")

    def _has_rule_for(self, kind: str) -> bool:
        return any(rule in self.allowed for rule in _RULES_FOR[kind])

    def _is_ordinary(self, path: str) -> bool:
        """Whether a file is in the workspace, and is no part of git's or an agent's setup."""
        if not self._within(path, [self.workspace]) or self._within(path, self.setup_folders):
            return False
        inside = f"/{self._absolute(path).relative_to(self.workspace)}/".casefold()
        return not any(f"/{name}/" in inside for name in self.SETUP_NAMES)

    def _within(self, path: str, folders: Iterable[str]) -> bool:
        return any(map(self._absolute(path).is_relative_to, folders))

    def _absolute(self, path: str) -> PurePath:
        # `normpath` keeps two leading slashes, with which a path would be within no folder.
        return PurePath("/", os.path.normpath(PurePath(self.workspace, path)).lstrip("/"))


def _offer(rule: str, scope: str) -> Verdict:
    """Ask, and offer the same rule for the session and for good."""
    return Verdict("ask", scope, (rule,), (LastingRule(rule, scope),))


def mcp_rule(server: str, tool: str) -> str:
    return f"mcp__{server}__{tool}"


def covers_mcp_tool(rule: str, server: str, tool: str) -> bool:
    return rule in (f"mcp__{server}", mcp_rule(server, "*"), mcp_rule(server, tool))
