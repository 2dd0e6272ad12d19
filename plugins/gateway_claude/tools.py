"""Tool calls in a person's terms."""

import re
from dataclasses import replace
from typing import Literal

from gateway.api import Asked, FileEdit, ToolEnded, ToolStarted, previews
from gateway_claude.wire import Json

#: The tools that hand work to sub-agents. `Task` is another name of `Agent`.
DISPATCHERS: dict[str, Literal["agent", "workflow"]] = {
    "Agent": "agent",
    "Task": "agent",
    "Workflow": "workflow",
}
#: The arguments that say most about a call, best first.
_SUMMARY_KEYS = (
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
_EXIT_CODE = re.compile(r"Exit code (\d+)\n?")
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


def started(call: Json, workspace: str) -> ToolStarted:
    name, arguments = call["name"], call["input"]
    dispatches = None if arguments.get("run_in_background") is False else DISPATCHERS.get(name)
    return ToolStarted(call["id"], name, summary(arguments, workspace), dispatches)


def ended(block: Json, result: object) -> ToolEnded:
    """`result` is the tool's own account, which only a call that worked has."""
    call, content = block["tool_use_id"], block.get("content") or ""
    if block.get("is_error"):
        parts = [{"text": content}] if isinstance(content, str) else content
        text = "\n".join(part.get("text", "") for part in parts)
        if exited := _EXIT_CODE.match(text):
            return ToolEnded(call, False, int(exited[1]), text[exited.end() :])
        return ToolEnded(call, False, output=re.sub("</?tool_use_error>", "", text))
    match result:
        case {"stdout": str(out), "stderr": str(err), **rest} if not rest.get("isImage"):
            # Claude Code hides a code that it takes for no error, such as that of an empty search.
            meaning = str(rest.get("returnCodeInterpretation") or "")
            known = not (meaning or rest.get("backgroundTaskId") or rest.get("interrupted"))
            output = "\n".join(filter(None, (out, err, meaning)))
            return ToolEnded(call, exit_code=0 if known else None, output=output)
    return ToolEnded(call)


def summary(arguments: Json, workspace: str) -> str:
    """The gist of a call, as one line of plain text."""
    for key in (*_SUMMARY_KEYS, *arguments):
        if isinstance(value := arguments.get(key), str) and value.strip():
            text = previews.relative(value, workspace) if key.endswith("path") else value
            return previews.one_line(text)
    return ""


def title(tool: str) -> str:
    if tool.startswith("mcp__"):
        server, _, name = tool.removeprefix("mcp__").partition("__")
        return f"Use {name} from {server}"
    return _TITLES.get(tool, f"Use {tool}")


def described(asked: Asked, tool: str, arguments: Json, workspace: str) -> Asked:
    """A request for approval, with what its call would do."""
    match tool, arguments:
        case "Bash" | "Monitor", {"command": str(command)}:
            outside = "Outside the sandbox:\n" if arguments.get("dangerouslyDisableSandbox") else ""
            detail, whole = outside + previews.block(command, "sh"), command
        case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            where = "at every match" if arguments.get("replace_all") else ""
            change = FileEdit(path, "edit" if old else "write", old, new, note=where)
            return previews.with_changes(asked, [change], workspace)
        case "Write", {"file_path": str(path), "content": str(content)}:
            return previews.with_changes(asked, [FileEdit(path, "write", new=content)], workspace)
        case "Read", {"file_path": str(path)}:
            detail, whole = previews.block(path), path
        case "Workflow", {"script": str(script)}:
            detail, whole = previews.block(script, "js"), script
        case _:
            return replace(
                asked, detail=previews.data(arguments), full_detail=previews.full_detail(arguments)
            )
    return replace(asked, detail=detail, full_detail=previews.full_detail(whole))
