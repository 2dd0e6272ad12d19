"""The first program in a sandbox. It is run as a script, and imports only the standard library.

python entry.py JSON PROGRAM [ARGUMENT...]
"""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

_LISTEN_TIMEOUT = 10.0


def restore_links(links: dict[str, str]) -> None:
    """The runtime opens only real paths. A hidden folder is an empty one, which takes a link."""
    for link, target in links.items():
        with suppress(OSError):  # It is there already.
            Path(link).parent.mkdir(parents=True, exist_ok=True)
            Path(link).symlink_to(target)


def forward(socat: str, ports: dict[str, str]) -> None:
    """The sandbox has a loopback of its own. These ports of it lead to the machine's."""
    proxy = urlsplit(os.environ["HTTP_PROXY"])
    login = f"{unquote(proxy.username or '')}:{proxy.password}"
    for port, host in ports.items():
        listen = f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay"
        connect = f"PROXY:127.0.0.1:{host}:{port},proxyport={proxy.port},proxyauth={login},nodelay"
        quiet = subprocess.DEVNULL
        subprocess.Popen([socat, listen, connect], stdin=quiet, stderr=quiet, process_group=0)
    deadline = time.monotonic() + _LISTEN_TIMEOUT
    while waiting := {*map(int, ports), proxy.port} - _listening_ports():
        if time.monotonic() > deadline:
            sys.exit(f"The port {waiting.pop()} cannot be forwarded into the sandbox.")
        time.sleep(0.005)


def _listening_ports() -> set[int]:
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}


def main() -> None:
    options, argv = json.loads(sys.argv[1]), sys.argv[2:]
    # The runtime also exempts private networks from its proxy, though no other way leads there.
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "localhost,127.0.0.1,::1"
    os.environ.pop("SRT_DEBUG", None)
    os.environ.pop("NODE_OPTIONS", None)  # They were for the runtime.
    if sys.platform == "linux":
        os.environ["TMPDIR"] = "/tmp"
        restore_links(options["links"])
        forward(options["socat"], options["ports"])
    Path(os.environ["TMPDIR"]).mkdir(exist_ok=True)
    for name, limit in options["limits"].items():
        resource.setrlimit(getattr(resource, name), (limit, limit))
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main()
