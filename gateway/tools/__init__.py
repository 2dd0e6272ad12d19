"""The tools that the gateway offers to agents, as an MCP server."""
