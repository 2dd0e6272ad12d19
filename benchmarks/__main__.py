"""The figures of docs/performance.md: `python -m benchmarks [PART ...]`, by default every part."""

import asyncio
import os
import platform
import sys

import pytest

from benchmarks import (
    checkpoints,
    commands,
    confinement,
    crowd,
    dashboard,
    fleet,
    history,
    links,
    scaling,
    stand_ins,
    turns,
    warm,
)
from benchmarks.figures import show

PARTS = {
    "warm": warm.measure,
    "turns": turns.measure,
    "commands": commands.measure,
    "crowd": crowd.measure,
    "fleet": fleet.measure,
    "links": links.measure,
    "scaling": scaling.measure,
    "history": history.measure,
    "checkpoints": checkpoints.measure,
    "confinement": confinement.measure,
    "dashboard": dashboard.measure,
    "stand-ins": stand_ins.measure,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"There is no benchmark {min(unknown)}; there are {', '.join(PARTS)}.")
print(f"Python {platform.python_version()}, {platform.platform()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}")
    try:
        asyncio.run(PARTS[name]())
    except pytest.skip.Exception as reason:  # A helper of the tests lacks a program.
        show("not measured", reason)
