"""Runs a command with a listening socket as its stdin, and with its stderr in its stdout.

    python activation.py SOCKET PROGRAM [ARGUMENT...]

That is how a host in a sandbox gets a socket whose path nothing in the sandbox can replace.
"""

import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    _path, *_argv = sys.argv[1:]
    Path(_path).unlink(missing_ok=True)
    _listener = socket.socket(socket.AF_UNIX)
    _listener.bind(_path)
    _listener.listen()
    os.dup2(_listener.fileno(), 0)
    os.dup2(1, 2)
    os.execv(_argv[0], _argv)
