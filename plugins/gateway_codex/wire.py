"""The lines of the app server's JSON-RPC."""

import json
from collections.abc import Iterator
from typing import Any

from gateway.api import AgentEvent, Write

Json = dict[str, Any]
Output = Iterator[AgentEvent | Write]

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


def notification(method: str) -> Write:
    return _line(method=method)


def response(request_id: object, result: Json) -> Write:
    return _line(id=request_id, result=result)


def refusal(request_id: object, message: str) -> Write:
    return _line(id=request_id, error={"code": -32601, "message": message})


def _line(**fields: object) -> Write:
    return Write(json.dumps(fields, separators=(",", ":")).encode())
