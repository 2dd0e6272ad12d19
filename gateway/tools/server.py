"""MCP requests and their answers, whichever way they travel."""

import asyncio
import inspect
import json
import logging
import uuid
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from gateway.base.redaction import Redactor
from gateway.base.serial import explain, well_formed
from gateway.base.tasks import describe
from gateway.base.version import version
from gateway.contract.agent_events import Asked
from gateway.contract.extension import Approval, Params, StoreError, Tool, ToolCall, UserError
from gateway.inbox.access import Access
from gateway.kit import jsonrpc
from gateway.kit.permissions import MCP_SERVER
from gateway.kit.retrying import retry_until_stored
from gateway.plugins.extensions import Extensions
from gateway.sessions.session import Session
from gateway.store import tool_calls
from gateway.store.database import Database
from gateway.tools import rules

log = logging.getLogger(__name__)

Json = dict[str, Any]

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_TOOL_TIMEOUT = 3700.0
_OUTCOME_UNKNOWN = (
    "The gateway restarted during this call, so it may or may not have taken effect. "
    "Check before you repeat it."
)


class ToolServer:
    """Runs agents' calls to the gateway's tools, once each and after any approval."""

    def __init__(
        self,
        db: Database,
        extensions: Extensions,
        access: Access,
        redact: Redactor,
    ) -> None:
        self._db, self._extensions = db, extensions
        self._access, self._redact = access, redact

    async def handle(self, session: Session, message: Json, call_id: str | None) -> Json:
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
                    "serverInfo": {"name": MCP_SERVER, "version": version()},
                }
            case "ping":
                result = {}
            case "tools/list":
                result = {"tools": [_listed(tool) for tool in self._tools_of(session).values()]}
            case "tools/call":
                result = await self._call_once(session, params, call_id or uuid.uuid4().hex)
            case _:
                return jsonrpc.error(message["id"], jsonrpc.METHOD_NOT_FOUND, "Method not found")
        return jsonrpc.result(message["id"], result)

    def _tools_of(self, session: Session) -> dict[str, Tool[Any]]:
        return {n: tool for n, tool in self._extensions.tools.items() if session.tools.offers(n)}

    async def _call_once(self, session: Session, params: Json, call_id: str) -> Json:
        begun, result = await self._db.read(tool_calls.find, session.id, call_id)
        if result is not None:
            return result
        try:
            text, failed = await self._call(session, params, call_id, begun), False
        except UserError as error:
            text, failed = str(error), True
        result = {"content": [{"type": "text", "text": well_formed(text)}], "isError": failed}
        await retry_until_stored(
            lambda: self._db.write(tool_calls.end, session.id, call_id, result)
        )
        return result

    async def _call(self, session: Session, params: Json, call_id: str, begun: bool) -> str:
        tools = self._tools_of(session)
        if not (tool := tools.get(str(params.get("name")))):
            raise UserError(f"No such tool. There are: {', '.join(tools)}.")
        if begun and not tool.repeatable:
            raise UserError(_OUTCOME_UNKNOWN)
        try:
            arguments = tool.params.model_validate_json(json.dumps(params.get("arguments") or {}))
        except ValidationError as error:
            raise UserError(explain(error)) from None
        requester, admins = session.view.requester, self._access.admins(session.record.channel)
        admin = requester is not None and requester.id in admins
        call = ToolCall(call_id, session.view, admin, session.private)
        try:
            if not begun:
                approval = tool.approval(call, arguments) if tool.approval else None
                if approval := await approval if inspect.isawaitable(approval) else approval:
                    await self._require_approval(session, tool.name, call_id, approval)
                await self._db.write(tool_calls.begin, session.id, call_id)
            async with asyncio.timeout(_TOOL_TIMEOUT):
                return await tool.run(call, arguments)
        except UserError:
            raise
        except Exception as error:
            if isinstance(error, StoreError) and tool.repeatable:
                raise
            log.exception("the tool %s failed", tool.name)
            raise UserError(self._redact(f"The tool failed: {describe(error)}")) from None

    async def _require_approval(
        self, session: Session, tool: str, call_id: str, approval: Approval
    ) -> None:
        key = f"tool:{call_id}"
        _refuse_in_plan_mode(session)
        # A confined agent may do anything unasked only because its sandbox holds what it does.
        leaves_sandbox = session.view.confined and not approval.sandboxed
        waived = session.view.permissions == "bypass" and not leaves_sandbox
        covered = waived or rules.covers(session.tools.allowed, tool, approval)
        if covered and not session.tools.has_asked(key):
            return
        whole = f"this same {tool} command" if approval.command else f"any use of {tool}"
        asked = Asked(
            id=key,
            kind="approval",
            title=approval.title,
            detail=approval.detail,
            scope=approval.scope or whole,
            rules=(rules.session_rule(tool, approval),),
            lasting=rules.lasting(tool, approval),
            hears_reason=True,
        )
        await session.tools.require(asked)
        _refuse_in_plan_mode(session)


def _refuse_in_plan_mode(session: Session) -> None:
    if session.view.permissions == "plan":
        raise UserError("This changes things, so it is refused in plan mode.")


def _listed(tool: Tool[Any]) -> Json:
    params: type = tool.params
    schema = _schema(params)
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}


@lru_cache(256)
def _schema(params: type[Params]) -> Json:
    """Each agent lists the tools as it starts, and pydantic would work this out every time."""
    return params.model_json_schema()
