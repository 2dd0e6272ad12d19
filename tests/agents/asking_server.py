"""An MCP server whose tool `ask` elicits its own arguments, and returns the client's answer."""

import json
import sys


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


for request in map(json.loads, sys.stdin):
    match request:
        case {"method": "initialize", "id": number, "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "port", "version": "1"}}
            send(id=number, result={"protocolVersion": version, **about})
        case {"method": "tools/list", "id": number}:
            send(id=number, result={"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]})
        case {"method": "tools/call", "id": call, "params": {"arguments": arguments}}:
            send(id="question", method="elicitation/create", params=arguments)
        case {"id": "question", "result": result}:
            text = " ".join([result["action"], *map(repr, (result.get("content") or {}).values())])
            send(id=call, result={"content": [{"type": "text", "text": text}]})
        case {"method": _, "id": number}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
