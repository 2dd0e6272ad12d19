"""The processes that a dead host has left behind."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from gateway.host import paths
from gateway.host.records import Record
from gateway.host.tree import ProcessScanner, Tree

ORPHAN_GRACE = 0.5


async def find_orphans(
    state_dir: Path, records: Iterable[Record], scanner: ProcessScanner
) -> dict[str, Tree]:
    """Return trees by marker. The caller holds the lock, and has started no child yet.

    Every marker begins with the state directory's fingerprint. That finds trees without a
    readable record, and keeps a copy of the directory away from the original's processes.
    """
    snapshot = await scanner.snapshot()
    roots = dict.fromkeys(snapshot.by_marker if snapshot else ())
    for record in records:
        if record.exit is None or record.exit.survivors:
            roots[record.marker] = record.find_root()
    scope = paths.fingerprint(state_dir)
    return {
        marker: Tree(scanner, marker, root)
        for marker, root in roots.items()
        if marker.startswith(scope)
    }


async def end_trees(trees: Iterable[Tree]) -> list[int]:
    """End orphaned trees side by side, and return the pids that survive."""
    outcomes = await asyncio.gather(*(tree.end(ORPHAN_GRACE) for tree in trees))
    return sorted(pid for survivors in outcomes for pid in survivors)
