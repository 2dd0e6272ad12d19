"""MCP requests and their answers, whichever way they travel."""

import asyncio
import inspect
import json
import logging
import uuid
from typing import Any

from pydantic import ValidationError

from gateway.app.context import Context
from gateway.base.serial import explain, well_formed
from gateway.base.tasks import describe
from gateway.base.version import version
from gateway.contract.agent_events import Asked
from gateway.contract.extension import Approval, Tool, ToolCall, UserError
from gateway.inbox.access import Access
from gateway.plugins.extensions import Extensions
from gateway.sessions.machine import asks
from gateway.sessions.session import Runner
from gateway.store import tool_calls
from gateway.store.database import StoreError, insist
from gateway.tools import rules

log = logging.getLogger(__name__)

Json = dict[str, Any]

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_TOOL_PATIENCE = 3700.0
_OUTCOME_UNKNOWN = (
    "The gateway restarted during this call, so it may or may not have taken effect. "
    "Check before you repeat it."
)


class ToolServer:
    def __init__(self, context: Context, extensions: Extensions, access: Access) -> None:
        self._access = access
        self._context, self._db, self._extensions = context, context.db, extensions

    async def __call__(self, runner: Runner, message: Json, call_id: str | None) -> Json:
        """The reply to one JSON-RPC message; for a notification, an empty one."""
        if "id" not in message or "method" not in message:
            return {}
        params = message.get("params")
        params = params if isinstance(params, dict) else {}
        result: Json
        match message["method"]:
            case "initialize":
                asked = params.get("protocolVersion")
                result = {
                    "protocolVersion": asked if asked in _PROTOCOLS else _PROTOCOLS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "gateway", "version": version()},
                }
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": [_listed(tool) for tool in self._extensions.tools.values()]}
            case "tools/call":
                result = await self._call_once(runner, params, call_id or uuid.uuid4().hex)
            case _:
                error = {"code": -32601, "message": "Method not found"}
                return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        return {"jsonrpc": "2.0", "id": message["id"], "result": result}

    async def _call_once(self, runner: Runner, params: Json, call_id: str) -> Json:
        begun, result = await self._db.read(tool_calls.find, runner.id, call_id)
        if result is not None:
            return result
        try:
            text, failed = await self._call(runner, params, call_id, begun), False
        except UserError as error:
            text, failed = str(error), True
        result = {"content": [{"type": "text", "text": well_formed(text)}], "isError": failed}
        await insist(lambda: self._db.write(tool_calls.end, runner.id, call_id, result))
        return result

    async def _call(self, runner: Runner, params: Json, call_id: str, begun: bool) -> str:
        tool = self._extensions.tools.get(str(params.get("name")))
        if not tool:
            raise UserError(f"No such tool. There are: {', '.join(self._extensions.tools)}.")
        if begun and not tool.repeatable:
            raise UserError(_OUTCOME_UNKNOWN)
        try:
            arguments = tool.params.model_validate_json(json.dumps(params.get("arguments") or {}))
        except ValidationError as error:
            raise UserError(explain(error)) from None
        requester, admins = runner.state.requester, self._access.admins(runner.session.channel)
        admin = requester is not None and requester.id in admins
        call = ToolCall(call_id, runner.view, admin, runner.state.private)
        try:
            if not begun:
                approval = tool.approval(call, arguments) if tool.approval else None
                if approval := await approval if inspect.isawaitable(approval) else approval:
                    await self._require(runner, tool.name, call_id, approval)
                await self._db.write(tool_calls.begin, runner.id, call_id)
            async with asyncio.timeout(_TOOL_PATIENCE):
                return await tool.run(call, arguments)
        except UserError:
            raise
        except Exception as error:
            if isinstance(error, StoreError) and tool.repeatable:
                raise
            log.exception("the tool %s failed", tool.name)
            raise UserError(self._context.redact(f"The tool failed: {describe(error)}")) from None

    async def _require(self, runner: Runner, tool: str, call_id: str, approval: Approval) -> None:
        key = f"tool:{call_id}"
        _refuse_in_plan_mode(runner)
        agent = self._context.config.agents.get(runner.session.agent)
        allowed = (*(agent.allowed_tools if agent else ()), *runner.state.grants)
        covered = runner.view.permissions == "bypass" or rules.covers(allowed, tool, approval)
        if covered and key not in runner.state.asks and key not in runner.state.verdicts:
            return
        whole = f"this same {tool} command" if approval.command else f"any use of {tool}"
        asked = Asked(
            id=key,
            kind="approval",
            title=approval.title,
            detail=approval.detail,
            scope=approval.scope or whole,
            background=not runner.state.turn,
            rules=(rules.session_rule(tool, approval),),
        )
        await runner.step(asks.opened, asked, ours=True)
        await runner.until(lambda: key not in runner.state.asks)
        if not runner.state.verdicts.get(key):
            raise UserError("The user did not allow this.")
        _refuse_in_plan_mode(runner)


def _refuse_in_plan_mode(runner: Runner) -> None:
    if runner.view.permissions == "plan":
        raise UserError("This changes things, so it is refused in plan mode.")


def _listed(tool: Tool[Any]) -> Json:
    schema = tool.params.model_json_schema()
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}
