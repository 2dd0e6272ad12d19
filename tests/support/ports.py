"""Ports for servers that a test names in a config, or starts more than once."""

import contextlib
import itertools
import os
import socket

# The system picks its own ports above these, so it gives none away before its server listens.
# Each of pytest's workers has a block to itself.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_BLOCK = range(20_000 + _WORKER % 60 * 200, 20_200 + _WORKER % 60 * 200)
_turns = itertools.count(os.getpid())


def free_port():
    for turn in itertools.islice(_turns, len(_BLOCK)):
        port = _BLOCK[turn % len(_BLOCK)]
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"every port in {_BLOCK} is taken")
