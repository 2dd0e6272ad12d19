"""Where each agent keeps its histories, and who said what in them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["user", "agent"]

#: What Claude Code writes in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(<(local-command-|command-|bash-|task-notification|system-reminder)|\[Request interrupted)"
)


@dataclass(frozen=True)
class Format:
    agent: str
    variable: str  #: The environment variable that names the agent's folder.
    default: str  #: The folder without that variable, in the home directory.
    patterns: tuple[str, ...]
    message: Callable[[Json], tuple[Role, str] | None]
    workspace: Callable[[Json], str | None]

    def folder(self, env: Mapping[str, str], cwd: Path) -> Path:
        home = Path(env.get("HOME") or Path.home())
        return cwd / (env.get(self.variable) or home / self.default)


def _text(content: object) -> str:
    match content:
        case str():
            return content
        case list():
            return " ".join(filter(None, map(_text_of_block, content)))
    return ""


def _text_of_block(block: object) -> str:
    match block:
        case {"type": "text" | "Text", "text": str(text)} if not _NOT_TYPED.match(text):
            return text
    return ""


def _claude_message(entry: Json) -> tuple[Role, str] | None:
    if any(map(entry.get, ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"))):
        return None
    match entry:
        case {"type": "assistant", "message": {"model": "<synthetic>"}}:
            return None
        case {"type": "assistant", "message": {"content": content}}:
            return "agent", _text(content)
        case (
            {"type": "user", "message": {"content": content}}
            | {"attachment": {"type": "queued_command", "prompt": content}}  # Sent in mid-turn.
        ) if not _NOT_TYPED.match(text := _text(content)):
            return "user", text
    return None


def _claude_workspace(entry: Json) -> str | None:
    return cwd if isinstance(cwd := entry.get("cwd"), str) else None


def _codex_message(entry: Json) -> tuple[Role, str] | None:
    """Only Codex's events count: its model items mix the user's words with instructions."""
    match entry.get("type") == "event_msg" and entry.get("payload"):
        case {"type": "user_message", "message": content} | {
            "type": "item_completed",
            "item": {"type": "UserMessage", "content": content},
        }:
            return "user", _text(content)
        case {"type": "agent_message", "message": content} | {
            "type": "item_completed",
            "item": {"type": "AgentMessage", "content": content},
        }:
            return "agent", _text(content)
    return None


def _codex_workspace(entry: Json) -> str | None:
    match entry:
        case {"type": "session_meta" | "turn_context", "payload": {"cwd": str(cwd)}}:
            return cwd
    return None


FORMATS = (
    Format(
        "Claude Code",
        "CLAUDE_CONFIG_DIR",
        ".claude",
        ("projects/*/*.jsonl",),
        _claude_message,
        _claude_workspace,
    ),
    Format(
        "Codex",
        "CODEX_HOME",
        ".codex",
        ("sessions/*/*/*/rollout-*.jsonl", "archived_sessions/rollout-*.jsonl"),
        _codex_message,
        _codex_workspace,
    ),
)
#: All that decides where an agent's histories are.
VARIABLES = frozenset({"HOME", *(kind.variable for kind in FORMATS)})


@dataclass(frozen=True)
class Agent:
    """A configured agent, with the variables that its own table sets."""

    workspace: Path
    env: Mapping[str, str]


@dataclass(frozen=True)
class Source:
    """One agent's folder."""

    format: Format
    folder: Path


def sources(env: Mapping[str, str], agents: Iterable[Agent]) -> set[Source]:
    """The folders used at the terminal, and any that a configured agent has to itself."""
    settings = [(env, Path.home()), *(({**env, **a.env}, a.workspace) for a in agents)]
    return {
        Source(kind, Path(os.path.realpath(kind.folder(variables, cwd))))
        for kind in FORMATS
        for variables, cwd in settings
    }
