"""The agent's `service` tool."""

import json
from dataclasses import asdict
from typing import TypeVar

from gateway.api import Approval, Tool, ToolCall, UserError
from gateway_services import approvals
from gateway_services.log_view import LogView
from gateway_services.operations import ServiceOperations, remember
from gateway_services.params import (
    Logs,
    Restart,
    Send,
    ServiceParams,
    Start,
    ToolParams,
    Wait,
    WorkspaceParams,
)
from gateway_services.paths import working_directory
from gateway_services.text import screen_text, summary

P = TypeVar("P", bound=WorkspaceParams)

_DESCRIPTION = """\
Run a long-lived or interactive command as a named service: a dev server, a debugger, a long test \
run. It keeps running after your turn ends and if you are restarted. When it ends by itself you \
are woken with its exit code, so end your turn instead of polling.
- start: name, program, args, and optionally ready, env, cwd, pty, restart, persist, detached
- logs: name, and optionally lines, head, grep, cursor, follow, screen
- wait: name, and until or pattern. Pass the cursor that `send` returned to see only the response.
- send: name, and text, keys or signal
- list; describe, stop, restart: name"""
_HIDDEN_FROM_AGENTS = ("workspace", "owner", "id", "machine")


class ServiceTool:
    def __init__(self, operations: ServiceOperations) -> None:
        self._operations = operations
        #: For each call, the id of the service that its approval was about.
        self._approved: dict[str, str] = {}
        self.tool = Tool(
            "service", _DESCRIPTION, ToolParams, self.run, self.refreshed_approval, repeatable=True
        )

    async def refreshed_approval(self, call: ToolCall, params: ToolParams) -> Approval | None:
        """As `approval`, having looked up which service the name stands for now."""
        if params.op in ("restart", "send") and params.name:
            await self._operations.describe(
                ServiceParams(name=params.name, workspace=str(call.session.workspace)), call.session
            )
        return await self.approval(call, params)

    async def approval(self, call: ToolCall, params: ToolParams) -> Approval | None:
        _check(params)
        if params.op not in ("start", "restart", "send"):
            return None
        if params.op != "send" and call.session.child_of is not None:  # It would outlive the child.
            raise UserError("You work for another agent. Run this with your own shell instead.")
        workspace, name = await self._operations.real_path(call.session), params.name

        async def folder(cwd: str | None) -> str:
            path = working_directory(workspace, cwd, call.session.machine)
            return await self._operations.real_path(call.session, path)

        if params.op == "start":
            return approvals.to_start(workspace, await folder(params.cwd), name, params)
        if known := self._operations.known.get((call.session.machine, workspace, name)):
            remember(self._approved, _key(call), known.id)
        if params.op == "send":
            return approvals.to_send(name, params, known)
        if not known:
            raise UserError(f"Call `describe` for {name} first, so that its command can be shown.")
        return approvals.to_restart(workspace, await folder(known.spec.cwd), name, known)

    async def run(self, call: ToolCall, params: ToolParams) -> str:
        operations, session, key = self._operations, call.session, _key(call)
        approved = self._approved.pop(key, None)

        def narrowed(kind: type[P]) -> P:
            fields = params.model_dump(include=set(kind.model_fields))
            return kind(**fields, workspace=str(session.workspace))

        _check(params)
        match params.op:
            case "list":
                services = await operations.list(narrowed(WorkspaceParams), session)
                return "\n".join(f"{s.name}: {summary(s)}" for s in services) or "No services."
            case "logs":
                return _log(await operations.logs(narrowed(Logs), session))
            case "start":
                reply = await operations.start(narrowed(Start), session, key)
            case "restart":
                reply = await operations.restart(narrowed(Restart), session, key, approved)
            case "describe":
                reply = await operations.describe(narrowed(ServiceParams), session)
            case "wait":
                reply = await operations.wait(narrowed(Wait), session)
            case "send":
                reply = await operations.send(narrowed(Send), session, key, approved)
            case "stop" if session.permissions == "plan":
                raise UserError("This changes things, so it is refused in plan mode.")
            case "stop":
                reply = await operations.stop(narrowed(ServiceParams), session)
        shown = {k: v for k, v in asdict(reply).items() if k not in _HIDDEN_FROM_AGENTS}
        return json.dumps(shown, ensure_ascii=False)


def _key(call: ToolCall) -> str:
    return f"{call.session.id}:{call.id}"


def _check(params: ToolParams) -> None:
    if params.op != "list" and not params.name:
        raise UserError(f"`{params.op}` needs the service's `name`.")
    if params.op == "start" and not params.program:
        raise UserError("`start` needs a `program`.")
    if "\0" in (params.cwd or ""):
        raise UserError("`cwd` cannot hold a NUL.")


def _log(view: LogView) -> str:
    log = view.log
    text = log.text.rstrip("\n") if view.rows is None else screen_text(view.rows)
    notes = [f"{log.name}: {summary(log)}", f"cursor {log.cursor}"]
    if log.timed_out:
        notes.append("no new output in time")
    if log.truncated and view.rows is None:
        notes.append("there are more lines")
    return f"{text}\n[{', '.join(notes)}]".lstrip("\n")
