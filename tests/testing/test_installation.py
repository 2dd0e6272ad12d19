import sys
from subprocess import PIPE, Popen

import psutil

from gateway.host.tree import is_alive
from gateway.testing import Installation

#: While the kernel ends a killed process, it still runs but has no arguments to be known by.
SLOW_TO_END = """
import os, signal
signal.signal(signal.SIGTERM, lambda *_: os.execlp("sleep", "sleep", "1"))
print(flush=True)
input()
"""


async def test_leaving_the_block_waits_for_what_it_has_killed(model, monkeypatch):
    monkeypatch.setattr(psutil.Process, "kill", psutil.Process.terminate)
    gateway = Installation(model)
    argv = [sys.executable, "-c", SLOW_TO_END, gateway.state_dir]
    with Popen(argv, stdin=PIPE, stdout=PIPE) as child:
        async with gateway:
            child.stdout.readline()
        assert not is_alive(psutil.Process(child.pid))
