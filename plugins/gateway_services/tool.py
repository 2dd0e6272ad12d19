"""The agent's `service` tool."""

import json
from typing import TypeVar

from gateway.api import Approval, Tool, ToolCall, UserError
from gateway_services import approvals
from gateway_services.desk import Desk, Json, remember, workspace_of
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
        #: For each call, the id of the service that its approval was about.
        self._approved: dict[str, str] = {}
        self.tool = Tool(
            "service", _DESCRIPTION, ToolParams, self.run, self.look_and_ask, repeatable=True
        )

    async def look_and_ask(self, call: ToolCall, params: ToolParams) -> Approval | None:
        if params.op in ("restart", "send") and params.name:
            await self._desk.describe(Named(name=params.name, workspace=workspace_of(call.session)))
        return self.approval(call, params)

    def approval(self, call: ToolCall, params: ToolParams) -> Approval | None:
        _check(params)
        workspace, name = workspace_of(call.session), params.name
        if params.op == "start":
            return approvals.to_start(workspace, name, params)
        if params.op not in ("restart", "send"):
            return None
        if known := self._desk.known.get((workspace, name)):
            remember(self._approved, _key(call), known["id"])
        if params.op == "restart":
            return approvals.to_restart(workspace, name, known)
        return approvals.to_send(name, params, known)

    async def run(self, call: ToolCall, params: ToolParams) -> str:
        desk, session, key = self._desk, call.session, _key(call)
        approved = self._approved.pop(key, None)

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
                reply = await desk.restart(narrowed(Restart), session, key, approved)
            case "describe":
                reply = await desk.describe(narrowed(Named))
            case "wait":
                reply = await desk.wait(narrowed(Wait))
            case "send":
                reply = await desk.send(narrowed(Send), key, approved)
            case "stop" if session.permissions == "plan":
                raise UserError("This changes things, so it is refused in plan mode.")
            case "stop":
                reply = await desk.stop(narrowed(Named))
        told = {name: value for name, value in reply.items() if name not in _OF_NO_USE_TO_AGENTS}
        return json.dumps(told, ensure_ascii=False)


def _key(call: ToolCall) -> str:
    return f"{call.session.id}:{call.id}"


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
