"""The agent's `service` tool."""

import json
import os
import shlex
from pathlib import Path
from typing import TypeVar

from gateway.api import Approval, Tool, ToolCall, UserError, code, code_block
from gateway_services.desk import Desk, Json, working_directory, workspace_of
from gateway_services.params import Logs, Named, Restart, Send, Start, ToolParams, Wait, Within
from gateway_services.wording import screen_text, summary

P = TypeVar("P", bound=Within)

_DESCRIPTION = """\
Run a long-lived or interactive command as a named service: a dev server, a debugger, a long test \
run. It keeps running after your turn ends and if you are restarted. When it ends by itself you \
are woken with its exit code, so end your turn instead of polling.
- start: name, program, args, and optionally ready, env, cwd, pty, restart, persist, detached
- logs: name, and optionally lines, head, grep, cursor, follow, screen
- wait: name, and until or pattern. Pass the cursor that `send` returned to see only the response.
- send: name, and text, keys or signal
- list; describe, stop, restart: name"""
_OF_NO_USE_TO_AGENTS = ("workspace", "owner", "id")


class ServiceTool:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.tool = Tool("service", _DESCRIPTION, ToolParams, self.run, approval, repeatable=True)

    async def run(self, call: ToolCall, params: ToolParams) -> str:
        desk, session, key = self._desk, call.session, f"{call.session.id}:{call.id}"

        def narrowed(kind: type[P]) -> P:
            fields = params.model_dump(include=set(kind.model_fields))
            return kind(**fields, workspace=workspace_of(session))

        _check(params)
        match params.op:
            case "list":
                services = await desk.listing(narrowed(Within))
                return "\n".join(f"{s['name']}: {summary(s)}" for s in services) or "No services."
            case "logs":
                return _log(await desk.logs(narrowed(Logs)))
            case "start":
                reply = await desk.start(narrowed(Start), session, key)
            case "restart":
                reply = await desk.restart(narrowed(Restart), session, key)
            case "describe":
                reply = await desk.describe(narrowed(Named))
            case "wait":
                reply = await desk.wait(narrowed(Wait))
            case "send":
                reply = await desk.send(narrowed(Send), key)
            case "stop" if session.permissions == "plan":
                raise UserError("This changes things, so it is refused in plan mode.")
            case "stop":
                reply = await desk.stop(narrowed(Named))
        told = {name: value for name, value in reply.items() if name not in _OF_NO_USE_TO_AGENTS}
        return json.dumps(told, ensure_ascii=False)


def approval(call: ToolCall, params: ToolParams) -> Approval | None:
    _check(params)
    name = code(params.name)
    match params.op:
        case "start":
            return _approval_to_start(workspace_of(call.session), params)
        case "restart":
            return Approval("Restart a service", f"{name}, with the command that it had")
        case "send":
            parts = [
                f"To {name}:",
                params.text and code_block(params.text),
                params.keys and f"Keys: {code(' '.join(params.keys))}",
                params.signal and f"Signal: {code(params.signal)}",
            ]
            return Approval("Type into a service", "\n".join(part for part in parts if part))
    return None


def _approval_to_start(workspace: str, params: ToolParams) -> Approval:
    """Rules for shell commands apply only if the command line tells the whole story."""
    command = shlex.join([params.program, *params.args])
    folder = Path(os.path.realpath(working_directory(workspace, params.cwd)))
    inside = folder.is_relative_to(workspace)
    relative_program = "/" in params.program and not params.program.startswith("/")
    moved = str(folder) != workspace
    unusual = [
        moved and (relative_program or not inside) and f"in {code(str(folder))}",
        params.env and f"with {code(shlex.join(f'{k}={v}' for k, v in params.env.items()))}",
        params.ready and params.ready.host and f"probing {code(params.ready.host)}",
        params.restart != "no" and f"restarted {params.restart.replace('-', ' ')}",
        "detached" if params.detached else params.persist and "persistent",
    ]
    notes = [note for note in unusual if note]
    where = [f"in {code(str(folder))}"] if moved and not unusual[0] else []
    heading = ", ".join([f"As {code(params.name)}", *where, *notes])
    detail = f"{heading}:\n{code_block(command, 'sh')}"
    return Approval("Start a service", detail, None if notes else command)


def _check(params: ToolParams) -> None:
    if params.op != "list" and not params.name:
        raise UserError(f"`{params.op}` needs the service's `name`.")
    if params.op == "start" and not params.program:
        raise UserError("`start` needs a `program`.")
    if "\0" in (params.cwd or ""):
        raise UserError("`cwd` cannot hold a NUL.")


def _log(reply: Json) -> str:
    text = screen_text(reply["rows"]) if "rows" in reply else reply["text"].rstrip("\n")
    notes = [f"{reply['name']}: {summary(reply)}", f"cursor {reply['cursor']}"]
    if reply["timed_out"]:
        notes.append("no new output in time")
    if reply["truncated"] and "rows" not in reply:
        notes.append("there are more lines")
    return f"{text}\n[{', '.join(notes)}]".lstrip("\n")
