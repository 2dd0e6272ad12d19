"""The items of a turn that are tool calls, in a person's terms."""

import json
import re
import shlex

from gateway.api import ToolStarted, code, code_block, shorten
from gateway_codex.wire import Json

_LINE_LIMIT = 160
_DETAIL_LIMIT = 1500
_FILES_NAMED = 20
#: The model may name any program as its shell, so only the system's own are taken on trust.
_SHELL = re.compile(r"(?:/usr|/usr/local|/opt/homebrew)?/bin/(?:ba|da|z)?sh -l?c (.+)", re.DOTALL)


def call(item: Json, workspace: str) -> ToolStarted | None:
    match item["type"]:
        case "commandExecution":
            name, gist = "Shell", script(item["command"])
        case "fileChange":
            name, gist = "Edit", ", ".join(_relative(path, workspace) for path in paths(item))
        case "mcpToolCall":
            name, gist = f"mcp__{item['server']}__{item['tool']}", _first_text(item["arguments"])
        case "collabAgentToolCall":
            name, gist = "Agent", item.get("prompt") or item["tool"]
        case "webSearch":
            name, gist = "WebSearch", item.get("query") or ""
        case "imageView":
            name, gist = "ViewImage", _relative(item["path"], workspace)
        case "imageGeneration":
            name, gist = "GenerateImage", ""
        case "sleep":
            name, gist = "Sleep", ""
        case _:
            return None
    return ToolStarted(item["id"], name, one_line(gist))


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


def diff(edit: Json, workspace: str) -> str:
    """The files that an edit touches and its changes, in Markdown."""
    names = [code(_relative(path, workspace)) for path in paths(edit)]
    more = f" and {len(names) - _FILES_NAMED} more" if len(names) > _FILES_NAMED else ""
    lines = []
    for change in edit["changes"]:
        kind = change["kind"]["type"]
        sign = {"add": "+", "delete": "-"}.get(kind, "")
        lines.append(f"{kind} {_relative(change['path'], workspace)}")
        lines += (sign + line for line in change["diff"].splitlines())
    return ", ".join(names[:_FILES_NAMED]) + f"{more}\n" + block("\n".join(lines), "diff")


def data(value: object) -> str:
    return block(json.dumps(value, indent=2, ensure_ascii=False), "json") if value else ""


def block(text: str, language: str) -> str:
    """A code block. Long text keeps both its ends, since a command's sting may be in either."""
    if len(text) > _DETAIL_LIMIT:
        head, tail = text[: _DETAIL_LIMIT * 3 // 5], text[-_DETAIL_LIMIT // 3 :]
        text = f"{head}\n… {len(text) - len(head) - len(tail):,} characters not shown …\n{tail}"
    return code_block(text, language)


def one_line(text: str) -> str:
    return shorten(" ".join(text[: 4 * _LINE_LIMIT].split()), _LINE_LIMIT)


def _first_text(arguments: object) -> str:
    values = arguments.values() if isinstance(arguments, dict) else ()
    return next((value for value in values if isinstance(value, str) and value.strip()), "")


def _relative(path: str, workspace: str) -> str:
    return path.removeprefix(f"{workspace}/")
