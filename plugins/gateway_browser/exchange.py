"""One request to a browser's service. This runs on the browser's host, with only the standard
library: in a sandbox, the port and the file that names it are the agent's to change.
"""

import json
import socket
from pathlib import Path
from typing import Any

ENDPOINT = "endpoint.json"
MAX_LINE = 4 * 2**20


def exchange(folder: str, request: object) -> Any:
    endpoint = json.loads(Path(folder, ENDPOINT).read_text())
    with socket.create_connection(("127.0.0.1", endpoint["port"])) as connection:
        connection.sendall(f"{endpoint['token']}\n{json.dumps(request)}\n".encode())
        return json.loads(connection.makefile("rb").readline(MAX_LINE))
