"""An MCP server whose tool `ask` elicits its own arguments, and returns the client's answer.

Its tool `read` returns the text of the file `path`, and so is quiet for as long as a pipe is.
"""

import json
import sys
from pathlib import Path


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


for request in map(json.loads, sys.stdin):
    match request:
        case {"method": "initialize", "id": number, "params": {"protocolVersion": version}}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "port", "version": "1"}}
            send(id=number, result={"protocolVersion": version, **about})
        case {"method": "tools/list", "id": number}:
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("ask", "read")]
            send(id=number, result={"tools": tools})
        case {"method": "tools/call", "id": call, "params": {"arguments": {"path": path}}}:
            send(id=call, result={"content": [{"type": "text", "text": Path(path).read_text()}]})
        case {"method": "tools/call", "id": call, "params": {"arguments": arguments}}:
            send(id="question", method="elicitation/create", params=arguments)
        case {"id": "question", "result": result}:
            text = " ".join([result["action"], *map(repr, (result.get("content") or {}).values())])
            send(id=call, result={"content": [{"type": "text", "text": text}]})
        case {"method": _, "id": number}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
