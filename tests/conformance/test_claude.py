from gateway.testing.conformance import Conformance
from gateway_claude.backend import ClaudeBackend


class TestClaude(Conformance):
    backend = ClaudeBackend
    reports_tool_calls = True
