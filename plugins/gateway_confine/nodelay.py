"""Switching off Nagle's algorithm along srt's proxy, where it adds 40 ms to a streamed answer."""

import os
import shlex
from pathlib import Path

_SOCAT = """\
#!/bin/sh
for address; do
    shift
    case $address in TCP*) address=$address,nodelay ;; esac
    set -- "$@" "$address"
done
exec {socat} "$@"
"""
_NODE = """\
const { subscribe } = require("node:diagnostics_channel");
for (const channel of ["net.client.socket", "net.server.socket"])
  subscribe(channel, ({ socket }) => socket.setNoDelay());
"""


def socat(real: str, scratch: Path) -> Path:
    """The program for srt to run as socat. Blocks."""
    script = scratch / "socat"
    script.write_text(_SOCAT.format(socat=shlex.quote(real)))
    script.chmod(0o700)
    return script if os.access(script, os.X_OK) else Path(real)  # /tmp may be mounted noexec.


def node_options(scratch: Path) -> str:
    """`NODE_OPTIONS` for srt itself. Blocks."""
    script = scratch / "nodelay.cjs"
    script.write_text(_NODE)
    return f'--require "{script}"'
