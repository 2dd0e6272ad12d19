"""Tool calls in a person's terms."""

import difflib
import json

from gateway.api import code, code_block, shorten
from gateway_claude.wire import Json

_LINE_LIMIT = 160
_DETAIL_LIMIT = 1500
#: Comparing lines is quadratic at worst, and runs on the event loop.
_DIFF_LINE_LIMIT = 400

#: The arguments that say most about a call, best first.
_TELLING = (
    "command",
    "file_path",
    "notebook_path",
    "pattern",
    "url",
    "query",
    "skill",
    "description",
    "title",
    "subject",
    "reason",
    "name",
    "prompt",
    "text",
)
_TITLES = {
    "Bash": "Run a command",
    "Edit": "Edit a file",
    "Monitor": "Watch a command",
    "NotebookEdit": "Edit a notebook",
    "Read": "Read a file",
    "WebFetch": "Fetch a web page",
    "WebSearch": "Search the web",
    "Workflow": "Run a workflow",
    "Write": "Write a file",
}


def one_line(text: str) -> str:
    return shorten(" ".join(text[: 4 * _LINE_LIMIT].split()), _LINE_LIMIT)


def summary(arguments: Json, workspace: str) -> str:
    """The gist of a call, as one line of plain text."""
    for key in (*_TELLING, *arguments):
        if isinstance(value := arguments.get(key), str) and value.strip():
            return one_line(_relative(value, workspace) if key.endswith("path") else value)
    return ""


def title(tool: str) -> str:
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        return f"Use {name} from {server}"
    return _TITLES.get(tool, f"Use {tool}")


def detail(tool: str, arguments: Json, workspace: str) -> str:
    """What a call would do, in Markdown, for the person who has to approve it."""
    match tool, arguments:
        case "Bash" | "Monitor", {"command": str(command)}:
            outside = "Outside the sandbox:\n" if arguments.get("dangerouslyDisableSandbox") else ""
            return outside + _block(command, "sh")
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            where = ", at every match" if arguments.get("replace_all") else ""
            return f"{code(_relative(path, workspace))}{where}\n{_block(_diff(old, new), 'diff')}"
        case "Write", {"file_path": str(path), "content": str(content)}:
            heading = f"{code(_relative(path, workspace))}, replacing anything that it holds"
            return f"{heading}\n{_block(_diff('', content), 'diff')}"
        case "Read", {"file_path": str(path)}:
            return _block(path)
        case "Workflow", {"script": str(script)}:
            return _block(script, "js")
    return _block(json.dumps(arguments, indent=2, ensure_ascii=False), "json") if arguments else ""


def _relative(path: str, workspace: str) -> str:
    return path.removeprefix(f"{workspace}/")


def _diff(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    if max(len(before), len(after)) > _DIFF_LINE_LIMIT:
        return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
    # The headers go: their line numbers would count from the fragment, not from the file's start.
    lines = list(difflib.unified_diff(before, after, lineterm=""))[3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _block(text: str, language: str = "") -> str:
    """A code block. Long text keeps both its ends, since a command's sting may be in either."""
    if len(text) > _DETAIL_LIMIT:
        head, tail = text[: _DETAIL_LIMIT * 3 // 5], text[-_DETAIL_LIMIT // 3 :]
        text = f"{head}\n… {len(text) - len(head) - len(tail):,} characters not shown …\n{tail}"
    return code_block(text, language)
