"""JSON-RPC 2.0: `request`, `notify`, `respond` and `refuse` make lines for an agent's stdin.

`result` and `error` make the bare responses, for a server that has another way to send them.
"""

import json
from collections.abc import Mapping
from typing import Any

from gateway.contract.backend import Write

__all__ = [
    "INVALID_PARAMS",
    "METHOD_NOT_FOUND",
    "error",
    "notify",
    "refuse",
    "request",
    "respond",
    "result",
    "subject",
]

METHOD_NOT_FOUND = -32601  #: The error code for a method that is not offered.
INVALID_PARAMS = -32602  #: The error code for arguments that cannot be used.


def request(method: str, about: str = "", /, **params: object) -> Write:
    """A request whose id holds `method` and `about`, so that a codec need not remember it.

    Parameters of None are left out.
    """
    given = {name: value for name, value in params.items() if value is not None}
    return _line(_message(id=f"{method} {about}", method=method, params=given))


def subject(response: Mapping[str, Any]) -> tuple[str, str]:
    """The `method` and the `about` of the request that a response answers."""
    method, _, about = response["id"].partition(" ")
    return method, about


def notify(method: str, /, **params: object) -> Write:
    """A notification, which gets no response."""
    return _line(_message(method=method, params=params) if params else _message(method=method))


def respond(request_id: object, value: object) -> Write:
    """The answer to one of the agent's requests."""
    return _line(result(request_id, value))


def refuse(request_id: object, code: int, message: str) -> Write:
    """The error with which one of the agent's requests fails."""
    return _line(error(request_id, code, message))


def result(request_id: object, value: object) -> dict[str, Any]:
    """The response to a request that succeeded."""
    return _message(id=request_id, result=value)


def error(request_id: object, code: int, message: str) -> dict[str, Any]:
    """The response to a request that failed."""
    return _message(id=request_id, error={"code": code, "message": message})


def _message(**fields: object) -> dict[str, Any]:
    return {"jsonrpc": "2.0", **fields}


def _line(message: dict[str, Any]) -> Write:
    return Write(json.dumps(message, separators=(",", ":")).encode())
