"""What users add to their agents: hooks, and an MCP server that asks questions."""

import json
import shlex
import sys
from pathlib import Path

ASKING_SERVER = {
    "command": sys.executable,
    "args": [str(Path(__file__).with_name("asking_server.py"))],
}
FORM = {
    "message": "Which berth?",
    "requestedSchema": {
        "type": "object",
        "properties": {"berth": {"type": "integer"}, "paid": {"type": "boolean"}},
        "required": ["berth", "paid"],
    },
}
PAGE = {"mode": "url", "message": "Sign in", "url": "https://example.com/a", "elicitationId": "e"}
STOP = {"continue": False, "stopReason": "the-reason", "systemMessage": "the-message"}


def hooks(**commands):
    return {
        event: [{"hooks": [{"type": "command", "command": command}]}]
        for event, command in commands.items()
    }


def printing(output):
    return f"printf %s {shlex.quote(json.dumps(output))}"
