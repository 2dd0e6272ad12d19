"""The least of ACP agents: it answers each prompt with the MCP server that it was given."""

import json
import sys


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for request in map(json.loads, sys.stdin):
    if request["method"] == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"mcpCapabilities": {"http": True}}}
    elif request["method"] == "session/new":
        (server,) = request["params"]["mcpServers"]
        result = {"sessionId": server["url"]}
    else:
        text = f"server {server['url']} {server['headers'][0]['value']}"
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        write(method="session/update", params={"sessionId": server["url"], "update": update})
        result = {"stopReason": "end_turn"}
    write(id=request["id"], result=result)
