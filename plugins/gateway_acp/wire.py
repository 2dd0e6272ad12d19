"""What the protocol adds to JSON-RPC: its version, its errors and its blocks of text."""

from collections.abc import Iterator
from typing import Any

from gateway.api import AgentEvent, Write

Json = dict[str, Any]
Output = Iterator[AgentEvent | Write]

VERSION = 1
AUTH_REQUIRED = -32000


def explain(error: Json) -> str:
    """An error in words. Agents often put the useful part in its data."""
    data = error.get("data")
    details = (data.get("details") or data.get("message")) if isinstance(data, dict) else data
    message = str(error.get("message") or "The agent gave no reason.")
    return f"{message}: {details}" if details and str(details) not in message else message


def wants_login(error: Json | None) -> bool:
    return error is not None and error.get("code") == AUTH_REQUIRED


def text(words: str) -> Json:
    return {"type": "text", "text": words}
