"""Tool calls, which agents describe piece by piece, in a person's terms."""

import json
import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Literal

from gateway.api import (
    Asked,
    CodecState,
    FileEdit,
    Todo,
    TodosChanged,
    ToolEnded,
    ToolStarted,
    ToolUpdated,
    code,
    escape,
    previews,
    shorten,
    stored,
)
from gateway_acp.wire import Json, Output

_MAX_OPEN = 100
_NAMES = {"execute": "Shell", "other": "Tool", "switch_mode": "Mode"}
#: The line that opencode_plugin.js puts in front of a command.
_PREAMBLE = re.compile(r'\Atrue # in (".*")\n')
_FOLDER_KEYS = ("workdir", "cwd", "dir_path", "directory")

Dispatch = Literal["agent", "workflow"]
_DISPATCHERS: dict[str, Dispatch] = {"Agent": "agent", "Workflow": "workflow"}


@stored("kind summary name dispatches writes_whole_files")
@dataclass
class OpenCall(CodecState):
    kind: str
    summary: str
    name: str = ""
    dispatches: Dispatch | None = None
    #: The protocol has one kind for editing a file and for replacing it.
    writes_whole_files: bool = False


@stored("open")
@dataclass
class Calls(CodecState):
    open: dict[str, OpenCall] = field(default_factory=dict)

    def kind(self, call: str) -> str:
        return self.open[call].kind if call in self.open else "other"

    def update(self, update: Json, workspace: str) -> Output:
        call, status = update["toolCallId"], update.get("status")
        known, summary = self.open.get(call), _summary(update, workspace)
        kind = update.get("kind") or self.kind(call)
        ended = status in ("completed", "failed")
        name = (known and known.name) or update.get("name") or _NAMES.get(kind, kind.capitalize())
        dispatches = _dispatches(update, name, known)
        if not known or dispatches != known.dispatches:
            yield ToolStarted(call, name, summary, dispatches)
        if known and summary not in ("", known.summary) and not ended:
            yield ToolUpdated(call, summary)
        if ended:
            self.open.pop(call, None)
            yield _ended(update, kind)
        else:
            whole = known.writes_whole_files if known else update.get("title") == "write"
            self.open[call] = OpenCall(kind, summary, name, dispatches, whole)
            self.open = dict([*self.open.items()][-_MAX_OPEN:])


def todos(entries: list[Json]) -> TodosChanged:
    return TodosChanged(
        tuple(
            Todo(entry["content"], done=status == "completed", active=status == "in_progress")
            for entry in entries
            if (status := entry["status"]) != "cancelled"
        )
    )


def command(call: Json) -> str | None:
    match call.get("rawInput"):
        case {"command": str(line)}:
            return _PREAMBLE.sub("", line)
        case {"command": list(words)}:
            return shlex.join(words)
    return None


def folder(call: Json) -> str:
    """Where a command is to run, as far as the agent says."""
    given = call.get("rawInput")
    if not isinstance(given, dict):
        return "."
    named = [given.get(key) for key in _FOLDER_KEYS]
    if preamble := _PREAMBLE.match(str(given.get("command"))):
        named.append(json.loads(preamble[1]))
    return str(next(filter(None, named), "."))


def paths(call: Json) -> list[str]:
    diffs = (part for part in call.get("content") or () if part["type"] == "diff")
    return list(dict.fromkeys(place["path"] for place in (*(call.get("locations") or ()), *diffs)))


def changes(call: Json, known: OpenCall | None) -> list[FileEdit]:
    """What a call would do to files. An empty `oldText` may mean that there is no file yet."""
    if (call.get("kind") or (known and known.kind)) == "delete":
        return [FileEdit(path, "delete") for path in paths(call)]
    whole = bool(known and known.writes_whole_files)
    found = []
    for part in call.get("content") or ():
        if part["type"] == "diff":
            old = part.get("oldText") or ""
            edits = old and not whole
            found.append(FileEdit(part["path"], "edit" if edits else "write", old, part["newText"]))
    return found


def described(
    asked: Asked, call: Json, known: OpenCall | None, command: str | None, workspace: str
) -> Asked:
    """A request for approval, with what its call would do."""
    if command:
        where = "" if folder(call) in (".", workspace) else f"In {code(folder(call))}:"
        parts = [where, previews.block(command, "sh"), escape(shorten(text(call), 300))]
        whole = previews.full_detail(command)
    elif changed := changes(call, known):
        return previews.with_changes(asked, changed, workspace)
    else:
        parts = [
            escape(shorten(call.get("title") or "", 500)),
            previews.files(paths(call), workspace),
            previews.data(call.get("rawInput")),
            previews.block(text(call)) if text(call) else "",
        ]
        given = json.dumps(call.get("rawInput") or {}, indent=2, ensure_ascii=False)
        whole = previews.full_detail("\n".join([*paths(call), given, text(call)]))
    return replace(asked, detail="\n".join(filter(None, parts)), full_detail=whole)


def text(call: Json) -> str:
    """The text that comes with a call."""
    blocks = (part["content"] for part in call.get("content") or () if part["type"] == "content")
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _ended(update: Json, kind: str) -> ToolEnded:
    """The protocol has no field for an exit code, so agents differ."""
    ok = update["status"] == "completed"
    output = text(update) if kind == "execute" or not ok else ""
    match update.get("rawOutput"):
        case {"metadata": {"exit": int(status)}} | {"exit_code": int(status)}:
            return ToolEnded(update["toolCallId"], ok, status, output)
    return ToolEnded(update["toolCallId"], ok, output=output)


def _dispatches(update: Json, name: str, known: OpenCall | None) -> Dispatch | None:
    """The work that a call leaves running. The protocol has no word for it, so agents differ."""
    match update:
        case {"rawInput": {"run_in_background": False}}:
            return None
        case (
            {"rawInput": {"subagent_type": _, "run_in_background": True}}
            | {"rawInput": {"subagent_type": _, "background": True}}
            | {"rawOutput": {"metadata": {"sessionId": _, "background": True}}}
        ):
            return "agent"
    return known.dispatches if known else _DISPATCHERS.get(name)


def _summary(call: Json, workspace: str) -> str:
    summary = command(call) or call.get("title") or ""
    if call.get("kind") in ("read", "edit", "delete", "move") and (touched := paths(call)):
        summary = ", ".join(previews.relative(path, workspace) for path in touched)
    return previews.one_line(summary)
