from gateway.testing import Tool
from gateway.testing.conformance import Conformance
from gateway_acp.backend import AcpBackend
from tests.agents import opencode_shell, use_opencode


class TestOpencode(Conformance):
    backend = AcpBackend
    reports_tool_calls = True
    configure = staticmethod(use_opencode)
    shell = staticmethod(opencode_shell)

    def gateway_tool(self, name, arguments):
        return Tool(f"gateway_{name}", arguments)
