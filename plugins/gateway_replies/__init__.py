"""The agent's own voice in the chat: its `reply` and `react` tools."""

from gateway.api import Extension, Gateway, hookimpl


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    from gateway_replies.tools import Replies

    return Replies(gateway)
