"""The lines of Claude Code's stream-json protocol."""

import json
from collections.abc import Iterator
from typing import Any

from gateway.api import AgentEvent, Permissions, Prompt, Write

Json = dict[str, Any]
Output = Iterator[AgentEvent | Write]

MODES: dict[Permissions, str] = {
    "ask": "default",
    "accept-edits": "acceptEdits",
    "plan": "plan",
    "auto": "auto",
    "bypass": "bypassPermissions",
}


def blocks(line: Json) -> list[Json]:
    """The content of an `assistant` or `user` line."""
    content = line["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def user_message(prompt: Prompt) -> Write:
    content: list[Json] = [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
        }
        for image in prompt.images
    ]
    if content and prompt.text.strip():
        content.append({"type": "text", "text": prompt.text})
    return _line(
        type="user",
        uuid=prompt.id,
        message={"role": "user", "content": content or prompt.text},
        # Otherwise a leading "/name" is run, and "@path" is replaced by that file.
        client_composed=not prompt.command,
    )


def request(request_id: str, subtype: str, **fields: object) -> Write:
    body = {"subtype": subtype, **fields}
    return _line(type="control_request", request_id=request_id, request=body)


def response(request_id: str, **fields: object) -> Write:
    body = {"subtype": "success", "request_id": request_id, "response": fields}
    return _line(type="control_response", response=body)


def elicitation_response(request_id: str, result: Json) -> Write:
    return response(request_id, **result)


def refusal(request_id: str, error: str) -> Write:
    body = {"subtype": "error", "request_id": request_id, "error": error}
    return _line(type="control_response", response=body)


def _line(**fields: object) -> Write:
    return Write(json.dumps(fields, separators=(",", ":")).encode())
