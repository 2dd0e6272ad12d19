"""The processes below some roots, with their memory. On another machine it runs as a program."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import psutil


class Entry(NamedTuple):
    pid: int
    parent: int | None  #: None for a root.
    name: str
    memory: int


def walk(roots: Sequence[int]) -> list[Entry]:
    """Parents first. Blocks."""
    children: dict[int | None, list[psutil.Process]] = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[None if process.pid in roots else process.info["ppid"]].append(process)
    children[None].sort(key=lambda process: roots.index(process.pid))
    found = []
    pending: list[tuple[psutil.Process, int | None]]
    pending = [(root, None) for root in reversed(children.pop(None))]
    while pending:
        process, parent = pending.pop()
        try:
            found.append(Entry(process.pid, parent, process.name(), _memory(process)))
        except psutil.Error:
            continue  # It has just ended.
        pending += [(child, process.pid) for child in reversed(children.pop(process.pid, []))]
    return found


def _memory(process: psutil.Process) -> int:
    try:
        return int(getattr(process.memory_full_info(), "pss", 0) or process.memory_info().rss)
    except psutil.AccessDenied:
        return int(process.memory_info().rss)


if __name__ == "__main__":
    print(json.dumps([entry for entry in walk([int(sys.argv[1])]) if entry.pid != os.getpid()]))
