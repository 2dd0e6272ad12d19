"""Checking who makes a call over HTTP, and answering it."""

import hmac
import json

from gateway.sessions.manager import SessionManager
from gateway.tools.calls import Answer, Call, proof_of
from gateway.tools.server import ToolServer


async def answer(
    sessions: SessionManager, tools: ToolServer, machine: str | None, call: Call
) -> Answer:
    """`machine` is where the call was made. It speaks for no session that is elsewhere."""
    session = await sessions.find(call.session)
    token = session and session.record.machine == machine and session.tools.token
    if not (session and token and hmac.compare_digest(call.proof, proof_of(f"Bearer {token}"))):
        return Answer(key=call.key, status=401, text="This needs the session's own token.")
    try:
        message = json.loads(call.body)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        return Answer(key=call.key, status=400, text="Expected one JSON-RPC message.")
    async with session.tools.serving_http_call():
        reply = await tools.handle(session, message, call.key)
    if not reply:
        return Answer(key=call.key, status=202)
    return Answer(key=call.key, status=200, text=json.dumps(reply))
