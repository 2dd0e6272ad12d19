"""The lines of the protocol's JSON-RPC."""

import json
from collections.abc import Iterator
from typing import Any

from gateway.api import AgentEvent, Write

Json = dict[str, Any]
Output = Iterator[AgentEvent | Write]

VERSION = 1
AUTH_REQUIRED, METHOD_NOT_FOUND, INVALID_PARAMS = -32000, -32601, -32602
#: What reading a line of the wrong shape can raise.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def request(method: str, about: str = "", /, **params: object) -> Write:
    """The response echoes the id, which says what it answers. Parameters of None are left out."""
    given = {name: value for name, value in params.items() if value is not None}
    return _line(id=f"{method} {about}", method=method, params=given)


def subject(response: Json) -> tuple[str, str]:
    """The method and the `about` of the request that this answers."""
    method, _, about = response["id"].partition(" ")
    return method, about


def notification(method: str, **params: object) -> Write:
    return _line(method=method, params=params)


def response(request_id: object, **result: object) -> Write:
    return _line(id=request_id, result=result)


def refusal(request_id: object, code: int, message: str) -> Write:
    return _line(id=request_id, error={"code": code, "message": message})


def explain(error: Json) -> str:
    """An error in words. Agents often put the useful part in its data."""
    data = error.get("data")
    details = (data.get("details") or data.get("message")) if isinstance(data, dict) else data
    message = str(error.get("message") or "The agent gave no reason.")
    return f"{message}: {details}" if details and str(details) not in message else message


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def _line(**fields: object) -> Write:
    return Write(json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode())
