"""The items of a turn that are tool calls, in a person's terms."""

import re
import shlex
from collections.abc import Iterator

from gateway.api import FileEdit, Todo, TodosChanged, ToolEnded, ToolStarted, previews
from gateway_codex.wire import Json

#: The model may name any program as its shell, so only the system's own are taken on trust.
_SHELL = re.compile(r"(?:/usr|/usr/local|/opt/homebrew)?/bin/(?:ba|da|z)?sh -l?c (.+)", re.DOTALL)
#: The tools that set a sub-agent to work, and return at once.
_DISPATCHERS = ("spawnAgent", "sendInput", "followupTask")


def call(item: Json, workspace: str) -> ToolStarted | None:
    match item["type"]:
        case "commandExecution":
            name, summary = "Shell", script(item["command"])
        case "fileChange":
            name = "Edit"
            summary = ", ".join(previews.relative(path, workspace) for path in paths(item))
        case "mcpToolCall":
            name = f"mcp__{item['server']}__{item['tool']}"
            summary = _first_text(item["arguments"])
        case "collabAgentToolCall":
            name, summary = "Agent", item.get("prompt") or item["tool"]
        case "webSearch":
            name, summary = "WebSearch", item.get("query") or ""
        case "imageView":
            name, summary = "ViewImage", previews.relative(item["path"], workspace)
        case "imageGeneration":
            name, summary = "GenerateImage", ""
        case "sleep":
            name, summary = "Sleep", ""
        case _:
            return None
    dispatches = name == "Agent" and item["tool"] in _DISPATCHERS
    summary = previews.one_line(summary)
    return ToolStarted(item["id"], name, summary, "agent" if dispatches else None)


def ended(item: Json) -> ToolEnded:
    output = item.get("aggregatedOutput") or (item.get("error") or {}).get("message") or ""
    ok = item.get("status") not in ("failed", "declined")
    return ToolEnded(item["id"], ok, item.get("exitCode"), output)


def todos(plan: list[Json]) -> TodosChanged:
    return TodosChanged(
        tuple(
            Todo(
                item["step"],
                done=item["status"] == "completed",
                active=item["status"] == "inProgress",
            )
            for item in plan
        )
    )


def script(command: str) -> str:
    """What the model wrote, without the shell that Codex puts around it."""
    if not (match := _SHELL.fullmatch(command)):
        return command
    try:
        (inner,) = shlex.split(match[1])
    except ValueError:
        return command
    return inner


def paths(edit: Json) -> list[str]:
    ends = ((change["path"], change["kind"].get("move_path")) for change in edit["changes"])
    return [path for pair in ends for path in pair if path]


def changes(edit: Json) -> Iterator[FileEdit]:
    """Codex calls it "add" also when it writes over a file."""
    for change in edit["changes"]:
        path, text = change["path"], change["diff"]
        match change["kind"]["type"]:
            case "add":
                yield FileEdit(path, "write", new=text)
            case "delete":
                yield FileEdit(path, "delete", old=text)
            case _:
                target = change["kind"].get("move_path") or ""
                patch = text.removesuffix(f"\n\nMoved to: {target}")
                yield FileEdit(path, "edit", patch=patch, moved_to=target)


def _first_text(arguments: object) -> str:
    values = arguments.values() if isinstance(arguments, dict) else ()
    return next((value for value in values if isinstance(value, str) and value.strip()), "")
