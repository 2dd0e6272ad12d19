"""A kit for testing plugins against a real gateway and real agents, with no account or network.

`Installation` runs the gateway in a scratch home, `Chat` talks to it, and `ModelAPI` plays the
model behind the agent. `eventually` waits for anything else. `gateway.testing.conformance` holds
the suite that every backend passes.
"""

from gateway.testing.chat import Chat, ChatMessage
from gateway.testing.installation import Installation, Result
from gateway.testing.model_api import Call, Fail, ModelAPI, Say, Stall, Tool, claude_binary
from gateway.testing.waiting import eventually

__all__ = [
    "Call",
    "Chat",
    "ChatMessage",
    "Fail",
    "Installation",
    "ModelAPI",
    "Result",
    "Say",
    "Stall",
    "Tool",
    "claude_binary",
    "eventually",
]
