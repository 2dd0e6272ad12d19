from gateway.testing import Tool
from gateway.testing.conformance import Conformance
from gateway_codex.backend import CodexBackend
from tests.agents import codex_shell, use_codex
from tests.support.confinement import confine_codex


class TestCodex(Conformance):
    backend = CodexBackend
    reports_tool_calls = True
    configure = staticmethod(use_codex)
    shell = staticmethod(codex_shell)

    def gateway_tool(self, name, arguments):
        return Tool(f"mcp__gateway.{name}", arguments)


class TestConfinedCodex(TestCodex):
    def configure(self, gateway):
        confine_codex(gateway)
        gateway.agent["permissions"] = "ask"  # The suite also tests approvals.
