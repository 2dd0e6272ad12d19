from gateway.testing.conformance import Conformance
from gateway_claude.backend import ClaudeBackend
from tests.support.confinement import confine


class TestClaude(Conformance):
    backend = ClaudeBackend
    reports_tool_calls = True


class TestConfinedClaude(TestClaude):
    def configure(self, gateway):
        confine(gateway)
        gateway.agent["permissions"] = "ask"  # The suite also tests approvals.
