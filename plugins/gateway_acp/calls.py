"""Tool calls, which agents describe piece by piece, in a person's terms."""

import difflib
import json
import re
import shlex
from dataclasses import dataclass, field

from gateway.api import ToolEnded, ToolStarted, ToolUpdated, code, code_block, escape, shorten
from gateway_acp.wire import Json, Output

_LINE_LIMIT = 160
_DETAIL_LIMIT = 1500
#: Comparing lines is quadratic at worst, and runs on the event loop.
_DIFF_LINE_LIMIT = 400
_MOST_OPEN = 100
_FILES_NAMED = 20
_NAMES = {"execute": "Shell", "other": "Tool", "switch_mode": "Mode"}
#: The line that opencode_plugin.js puts in front of a command.
_PREAMBLE = re.compile(r'\Atrue # in (".*")\n')
_FOLDER_KEYS = ("workdir", "cwd", "dir_path", "directory")


@dataclass
class Calls:
    #: The `kind` and the `summary` of each call that is under way.
    open: dict[str, Json] = field(default_factory=dict)

    def kind(self, call: str) -> str:
        return self.open[call]["kind"] if call in self.open else "other"

    def update(self, update: Json, workspace: str) -> Output:
        call, status = update["toolCallId"], update.get("status")
        known, summary = self.open.get(call), _summary(update, workspace)
        kind = update.get("kind") or self.kind(call)
        ended = status in ("completed", "failed")
        if not known:
            name = update.get("name") or _NAMES.get(kind, kind.capitalize())
            yield ToolStarted(call, name, summary)
        elif summary not in ("", known["summary"]) and not ended:
            yield ToolUpdated(call, summary)
        if ended:
            self.open.pop(call, None)
            yield ToolEnded(call, ok=status == "completed")
        else:
            self.open[call] = {"kind": kind, "summary": summary}
            self.open = dict([*self.open.items()][-_MOST_OPEN:])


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


def detail(call: Json, command: str | None, workspace: str) -> str:
    """What a call would do, in Markdown, for the person who has to approve it."""
    if command:
        where = "" if folder(call) in (".", workspace) else f"In {code(folder(call))}:"
        parts = [where, _block(command, "sh"), escape(shorten(words(call), 300))]
    elif diffs := [part for part in call.get("content") or () if part["type"] == "diff"]:
        parts = [_files(call, workspace), _block("\n".join(map(_diff, diffs)), "diff")]
    else:
        given = call.get("rawInput")
        parts = [
            escape(shorten(call.get("title") or "", 500)),
            _files(call, workspace),
            _block(json.dumps(given, indent=2, ensure_ascii=False), "json") if given else "",
            _block(words(call), "") if words(call) else "",
        ]
    return "\n".join(filter(None, parts))


def words(call: Json) -> str:
    """The text that comes with a call."""
    blocks = (part["content"] for part in call.get("content") or () if part["type"] == "content")
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def _summary(call: Json, workspace: str) -> str:
    gist = command(call) or call.get("title") or ""
    if call.get("kind") in ("read", "edit", "delete", "move") and (touched := paths(call)):
        gist = ", ".join(path.removeprefix(f"{workspace}/") for path in touched)
    return shorten(" ".join(gist[: 4 * _LINE_LIMIT].split()), _LINE_LIMIT)


def _files(call: Json, workspace: str) -> str:
    names = [code(path.removeprefix(f"{workspace}/")) for path in paths(call)]
    more = f" and {len(names) - _FILES_NAMED} more" if len(names) > _FILES_NAMED else ""
    return ", ".join(names[:_FILES_NAMED]) + more


def _diff(part: Json) -> str:
    before, after = (part.get("oldText") or "").splitlines(), part["newText"].splitlines()
    # Agents send whole files, of which mostly the middle differs.
    start = _shared(before, after)
    end = _shared(before[start:][::-1], after[start:][::-1])
    start, end = max(start - 3, 0), max(end - 3, 0)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if max(len(before), len(after)) > _DIFF_LINE_LIMIT:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    lines = list(difflib.unified_diff(before, after, lineterm=""))[3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _shared(first: list[str], second: list[str]) -> int:
    """How many lines at their starts are the same."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


def _block(text: str, language: str) -> str:
    """A code block. Long text keeps both its ends, since a command's sting may be in either."""
    if len(text) > _DETAIL_LIMIT:
        head, tail = text[: _DETAIL_LIMIT * 3 // 5], text[-_DETAIL_LIMIT // 3 :]
        text = f"{head}\n… {len(text) - len(head) - len(tail):,} characters not shown …\n{tail}"
    return code_block(text, language)
